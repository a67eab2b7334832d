"""A group's clock: the time of receipt, or under `--clock data` the time of its newest reading."""

import numpy as np

from roadwatch.telemetry.readings import Floats

DOWNTIME_S = 60.0  # a longer pause between two cycles
BACKLOG_WAIT_S = 30.0  # long enough for every agent to send again; see `delivery.RESEND`
LONGEST_UNLIMITED_S = 600.0


class GroupClock:
    """It never goes back."""

    def __init__(self, live: bool, reached: float, wall_time: float) -> None:
        self.live, self.now = live, reached
        self.waits_until = 0.0
        self._ran_at = self._connected_at = reached or wall_time

    def advance(self, wall_time: float, *, only_stations: bool) -> None:
        """After downtime a station network's clock waits for the backlog, so that its stations are not taken for
        silent and the missed steps have their readings."""
        if self.live and not (only_stations and wall_time < self.waits_until):
            self.now = max(self.now, wall_time)

    def stamp(self, times: Floats) -> Floats:
        """The clock's time as each of these readings arrives."""
        if self.live:
            return np.full(len(times), self.now)
        stamps = np.maximum(np.maximum.accumulate(times), self.now)
        self.now = float(stamps[-1])
        return stamps

    def notice_downtime(self, wall_time: float, connected: bool) -> float:
        """Returns for how many seconds to suspend rate limits, while what the broker has held arrives."""
        if wall_time - self._ran_at > DOWNTIME_S:
            self.waits_until = wall_time + BACKLOG_WAIT_S
        self._ran_at = wall_time
        if not connected:
            return 0.0
        away, self._connected_at = wall_time - self._connected_at, wall_time
        return min(away / 10, LONGEST_UNLIMITED_S) if away > DOWNTIME_S else 0.0
