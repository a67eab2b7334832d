"""Says whether a stored monotonic time still means anything: that clock starts again with the machine."""

import secrets
from pathlib import Path


def boot_id() -> str:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:  # not Linux, so every run counts as a new start of the machine
        return secrets.token_hex(8)
