"""What retraining concludes."""

from typing import NamedTuple

from roadwatch.models.bundle import Bundle


class Verdict(NamedTuple):
    bundle: Bundle | None  # to make live
    message: str  # what was tried and found, for people; it names no driver
