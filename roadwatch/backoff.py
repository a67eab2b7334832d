"""How long to wait before trying again."""

from typing import NamedTuple


class Backoff(NamedTuple):
    """A pause that doubles with each failure in a row, up to a limit.

    >>> [Backoff(first_s=2, longest_s=10).after(failures) for failures in range(4)]
    [2.0, 4.0, 8.0, 10]
    """

    first_s: float
    longest_s: float

    def after(self, earlier_failures: int) -> float:
        return min(self.first_s * 2.0 ** min(earlier_failures, 64), self.longest_s)
