"""Keeps the worker subscribed to its own groups and no others.

The broker remembers a durable session's subscriptions, even those of an earlier run with other settings, and does
not list them. So the worker ends every subscription that it may once have had.
"""

import time
from collections.abc import Iterable

from roadwatch.broker.session import Session
from roadwatch.broker.topics import ANY, WORKERS, Channel, topic
from roadwatch.stream.groups import Groups

DATA_QOS: dict[Channel, int] = {"batch": 0, "telemetry": 1, "status": 0}
HAZARD_QOS: dict[Channel, int] = {"hazard": 1}
# NATS discards what it holds for a subscription that ends, so the backlog gets time to arrive first.
SHORTEST_WAIT_S, LONGEST_WAIT_S = 1.0, 60.0


def _filters(groups: Iterable[str], channels: dict[Channel, int]) -> dict[str, int]:
    return {topic(group, ANY, channel): qos for group in groups for channel, qos in channels.items()}


class Subscriptions:
    def __init__(self, session: Session, groups: Groups) -> None:
        self._session, self._groups = session, groups
        self._made_for: object = None
        self._known_groups = {ANY}
        self._stale: set[str] = set()
        self._waiting_since = time.monotonic()
        self.update(is_idle=False)

    def update(self, *, is_idle: bool) -> None:
        """`is_idle` says that the last poll brought no message."""
        session, settings = self._session, self._groups.settings
        if self._made_for is not settings or not self._groups.names_seen <= self._known_groups:
            self._made_for = settings
            self._known_groups |= {*self._groups.names_seen, *settings.worker.groups, *settings.hazard_groups}
            wanted = {topic(WORKERS, settings.worker.name, "events-ack"): 0}
            wanted |= _filters(settings.worker.groups or [ANY], DATA_QOS) | _filters(settings.hazard_groups, HAZARD_QOS)
            session.subscribe(wanted)
            self._stale = _filters(self._known_groups, DATA_QOS | HAZARD_QOS).keys() - wanted.keys()
        if not (session.connected and self._stale):
            self._waiting_since = time.monotonic()
        elif time.monotonic() - self._waiting_since > (SHORTEST_WAIT_S if is_idle else LONGEST_WAIT_S):
            session.unsubscribe(sorted(self._stale))
            self._stale = set()
