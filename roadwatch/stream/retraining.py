"""The worker's side of retraining, for every kind of model: when to ask for it, and passing on what came of it."""

import logging
from collections.abc import Iterable
from math import inf
from typing import Literal

from roadwatch.models.bundle import BundleKind
from roadwatch.store.bundles import Bundles
from roadwatch.telemetry.errors import RoadwatchError
from roadwatch.telemetry.events import RetrainDue, Training, moment
from roadwatch.telemetry.units import DAY_S

log = logging.getLogger(__name__)

DRIFT_RETRAINING_S = 3 * DAY_S  # the least time from one request to the next


def retraining_due(
    group: str, kind: BundleKind, now: float, last_request: float, every_s: float, last_drift: float = -inf
) -> RetrainDue | None:
    """The request to make now, if any. With `every_s` of 0 there is none, on drift either."""
    scheduled = now - last_request >= every_s
    drifted = last_drift > last_request and now - last_request >= DRIFT_RETRAINING_S
    if not (every_s and (scheduled or drifted)):
        return None
    reason: Literal["schedule", "drift"] = "schedule" if scheduled else "drift"
    return RetrainDue(group=group, kind=kind, time=moment(now), reason=reason)


class TrainingNews:
    """The trainer leaves a note beside the bundles. The console may be on another machine, so the worker sends it."""

    def __init__(self, bundles: Bundles) -> None:
        self._bundles = bundles
        self._sent: dict[tuple[BundleKind, str], Training | None] = {}

    def take(self, models: Iterable[tuple[BundleKind, str]]) -> list[Training]:
        """The notes on these kinds and groups that have not been sent yet."""
        news = []
        for kind, group in models:
            try:
                note = self._bundles.last_training(kind, group)
            except RoadwatchError as error:  # the next training replaces it
                log.debug("%s", error)
                continue
            if note and note != self._sent.get((kind, group)):
                self._sent[kind, group] = note
                news.append(note)
        return news
