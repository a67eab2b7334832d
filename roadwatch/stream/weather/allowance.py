"""What may still be asked of one weather server. The groups that use it share this."""

import threading
from collections import deque
from weakref import WeakKeyDictionary

from roadwatch.backoff import Backoff
from roadwatch.telemetry.units import DAY_S, HOUR_S

THROTTLED = Backoff(first_s=600, longest_s=2 * HOUR_S)
_SPARE = 1.1  # of the day's allowance, for retries


class Allowance:
    """`limits` has the most locations to ask for in so many seconds."""

    def __init__(self, limits: dict[int, int]) -> None:
        self.lock = threading.Lock()  # held for a request, since Open-Meteo takes one at a time
        self._limits = limits
        self._asked: dict[int, deque[float]] = {span: deque(maxlen=most) for span, most in limits.items()}
        self._wanted: WeakKeyDictionary[object, int] = WeakKeyDictionary()
        self._paused_until, self._throttled = 0.0, 0

    def shortest_interval(self, user: object, locations: int) -> float:
        """At which all its users' locations can be asked for, all day."""
        self._wanted[user] = locations
        return _SPARE * DAY_S * sum(self._wanted.values()) / self._limits[DAY_S] if DAY_S in self._limits else 0.0

    def take(self, locations: int, now: float) -> bool:
        """Counts a request, unless it has to wait."""
        for span, asked in self._asked.items():
            while asked and asked[0] <= now - span:
                asked.popleft()
            if len(asked) + locations > self._limits[span]:
                return False
        if now < self._paused_until:
            return False
        for asked in self._asked.values():
            asked.extend([now] * locations)
        return True

    def note_answer(self) -> None:
        self._throttled = 0

    def pause(self, wait_s: float, now: float) -> None:
        """For as long as the server said, or else for longer each time."""
        self._paused_until = now + (min(wait_s, DAY_S) or THROTTLED.after(self._throttled))
        self._throttled += 1
