"""Bad input, gathered so that a flood of it makes few events."""

import logging

from roadwatch.telemetry.events import Quarantined, moment

log = logging.getLogger(__name__)

SAMPLE_CHARACTERS = 2000
REASON_CHARACTERS = 300
REASONS_A_CYCLE = 50
LOG_EVERY_S = 10.0


class Quarantine:
    def __init__(self) -> None:
        self.total = 0
        self.blanked_values = 0  # impossible values in readings that were otherwise kept
        self._held: dict[tuple[str, str, str], Quarantined] = {}
        self._log_at = 0.0

    def add(self, group: str, device: str, reason: str, time: float, sample: bytes = b"", count: int = 1) -> None:
        self.total += count
        key = (group[:64], device[:64], reason[:REASON_CHARACTERS])
        if key not in self._held and len(self._held) >= REASONS_A_CYCLE:
            key = (next(iter(self._held))[0], "various", "further bad input, too varied to list")
            sample = b""
        if key in self._held:
            self._held[key].count += count
            return
        text = sample[:SAMPLE_CHARACTERS].decode(errors="replace")
        self._held[key] = Quarantined(
            group=key[0], device=key[1], reason=key[2], time=moment(time), count=count, sample=text
        )
        if time >= self._log_at:
            self._log_at = time + LOG_EVERY_S
            log.warning("Quarantined input from %r in group %r: %r (%d so far)", key[1], key[0], key[2], self.total)

    def take(self) -> list[Quarantined]:
        held, self._held = self._held, {}
        return list(held.values())
