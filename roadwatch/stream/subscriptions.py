"""Keeps the worker subscribed to its own groups and no others.

The broker remembers a durable session's subscriptions, even those of an earlier run with other settings, and does
not list them. So the worker ends every subscription that it may once have had.
"""

import time
from collections.abc import Iterable

from roadwatch.broker.message import Message
from roadwatch.broker.session import Session
from roadwatch.broker.topics import ANY, WORKERS, Channel, parts, topic
from roadwatch.stream.groups import Groups

AGENT_QOS: dict[Channel, int] = {"batch": 0, "status": 0}
PLAIN_QOS: dict[Channel, int] = {"telemetry": 1}
HAZARD_QOS: dict[Channel, int] = {"hazard": 1}
# NATS discards what it holds for a subscription that ends, so the backlog gets time to arrive first.
SHORTEST_WAIT_S, LONGEST_WAIT_S = 1.0, 60.0
# NATS, which speaks only MQTT 3.1.1, holds 63 QoS 1 subscriptions for a session. Past that, wildcards take their place.
MOST_QOS_1_FILTERS = 60


def _filters(groups: Iterable[str], channels: dict[Channel, int]) -> dict[str, int]:
    return {topic(group, ANY, channel): qos for group in groups for channel, qos in channels.items()}


class Subscriptions:
    def __init__(self, session: Session, groups: Groups, *, embedded: bool) -> None:
        """The `embedded` broker passes plain JSON on through the journal, with no subscription."""
        self._session, self._groups, self._embedded = session, groups, embedded
        self._made_for: object = None
        self._made_for_version_5 = self._uses_wildcards = False
        self._known_groups = {ANY}
        self._stale: set[str] = set()
        self._waiting_since = time.monotonic()
        self.update(is_idle=False)

    def own(self, messages: list[Message]) -> list[Message]:
        """Without other workers' plain JSON, which a wildcard brings too."""
        if not self._uses_wildcards:
            return messages
        owned = set(self._groups.settings.worker.groups)
        return [m for m in messages if not owned or parts(m.topic)[0] in owned or not m.topic.endswith("/telemetry")]

    def update(self, *, is_idle: bool) -> None:
        """`is_idle` says that the last poll brought no message."""
        session, settings = self._session, self._groups.settings
        is_current = self._made_for is settings and self._made_for_version_5 == session.speaks_version_5
        if not (is_current and self._groups.names_seen <= self._known_groups):
            self._made_for, self._made_for_version_5 = settings, session.speaks_version_5
            self._known_groups |= {*self._groups.names_seen, *settings.worker.groups, *settings.hazard_groups}
            wanted = self._wanted()
            self._stale = _filters(self._known_groups, AGENT_QOS | PLAIN_QOS | HAZARD_QOS).keys() - wanted.keys()
            session.subscribe(wanted, sorted(self._stale))
        if not (session.connected and self._stale):
            self._waiting_since = time.monotonic()
        elif time.monotonic() - self._waiting_since > (SHORTEST_WAIT_S if is_idle else LONGEST_WAIT_S):
            session.unsubscribe(sorted(self._stale))
            self._stale = set()

    def _wanted(self) -> dict[str, int]:
        settings = self._groups.settings
        owned, networks = settings.worker.groups or [ANY], settings.hazard_groups
        plain = [] if self._embedded else owned
        self._uses_wildcards = len(plain) + len(networks) > MOST_QOS_1_FILTERS and not self._session.speaks_version_5
        if self._uses_wildcards:
            plain, networks = plain and [ANY], networks and [ANY]
        wanted = {topic(WORKERS, settings.worker.name, "events-ack"): 0} | _filters(owned, AGENT_QOS)
        return wanted | _filters(plain, PLAIN_QOS) | _filters(networks, HAZARD_QOS)
