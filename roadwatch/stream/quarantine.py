"""Bad input, gathered so that a flood of it makes few events."""

import logging
from collections import Counter
from collections.abc import Callable

from roadwatch.telemetry.events import Quarantined, moment

log = logging.getLogger(__name__)

SAMPLE_CHARACTERS = 2000
REASON_CHARACTERS = 300
REASONS_A_CYCLE = 50  # for each group
# Groups that the worker does not keep share one name, since the console limits each group's list but not their number.
REFUSED_GROUPS = "_refused"
LOG_EVERY_S = 10.0


class Quarantine:
    def __init__(self, has_page: Callable[[str], bool] = lambda _: True) -> None:
        """`has_page` says whether a group's bad input may be listed under its own name."""
        self._has_page = has_page
        self._reasons_of_group: Counter[str] = Counter()
        self.total = 0
        self.blanked_values = 0  # impossible values in readings that were otherwise kept
        self._held: dict[tuple[str, str, str], Quarantined] = {}
        self._log_at = 0.0
        self.tell_sender: Callable[[str, str, int, str], None] = lambda *_: None

    def add(self, group: str, device: str, reason: str, time: float, sample: bytes = b"", count: int = 1) -> None:
        self.total += count
        self.tell_sender(group, device, count, reason)
        if group != REFUSED_GROUPS and not self._has_page(group):
            group, device = REFUSED_GROUPS, f"{group}/{device}"
        key = (group[:64], device[:64], reason[:REASON_CHARACTERS])
        if key not in self._held and self._reasons_of_group[key[0]] >= REASONS_A_CYCLE:
            key = (key[0], "various", "further bad input, too varied to list")
            sample = b""
        if key in self._held:
            self._held[key].count += count
            return
        self._reasons_of_group[key[0]] += 1
        text = sample[:SAMPLE_CHARACTERS].decode(errors="replace")
        self._held[key] = Quarantined(
            group=key[0], device=key[1], reason=key[2], time=moment(time), count=count, sample=text
        )
        if time >= self._log_at:
            self._log_at = time + LOG_EVERY_S
            log.warning("Quarantined input from %r in group %r: %r (%d so far)", key[1], key[0], key[2], self.total)

    def take(self) -> list[Quarantined]:
        held, self._held = self._held, {}
        self._reasons_of_group.clear()
        return list(held.values())
