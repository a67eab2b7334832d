"""How many bytes a sender may have on their way, so that a link is kept busy but its queue stays short."""

FIRST_BYTES, LEAST_BYTES = 4_000, 2_000
QUEUE_S = 4.0  # what is sent should wait about this long behind what was sent before


class LinkWindow:
    """TCP would accept minutes of a slow link's traffic, and an urgent message would then wait behind all of it.

    >>> window = LinkWindow()
    >>> window.measure(delivered=4_000, round_trip_s=0.1)
    >>> round(window.bytes)
    164000
    """

    def __init__(self) -> None:
        self.bytes: float = FIRST_BYTES
        self.slowest_s = 0.0  # of the recent round trips, since a mobile link's vary widely
        self._shortest_s = float("inf")

    def measure(self, delivered: int, round_trip_s: float) -> None:
        """A message has been answered. `delivered` is all that was acknowledged since it was sent, itself included."""
        round_trip_s = max(round_trip_s, 0.001)
        self.slowest_s = max(round_trip_s, 0.95 * self.slowest_s)
        # With so little on its way there is no queue, so the delay is the link's own, even if it has grown.
        self._shortest_s = round_trip_s if self.bytes <= LEAST_BYTES else min(self._shortest_s, round_trip_s)
        wanted_s = self._shortest_s + QUEUE_S
        carried = delivered / round_trip_s * wanted_s
        # A prompt answer to a small message does not show that the link could not have carried more.
        self.bytes = max(carried, LEAST_BYTES if round_trip_s > wanted_s else self.bytes)
