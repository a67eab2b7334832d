"""How workers find out that two of them have one group, or one name."""

import secrets
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from roadwatch.broker import topics
from roadwatch.broker.message import Message
from roadwatch.broker.session import Session
from roadwatch.telemetry.wire import MALFORMED

CLAIM_EVERY_S = 5.0
RIVAL_LASTS_S = 30.0
RUNS_KEPT = 1000


class Claim(Struct):
    run: str  # random, and new at each start of a worker
    number: int  # rises with each claim
    groups: list[str]


class Claims:
    """Two workers of one name keep taking each other's connection, so each hears only the other's retained claim.

    A retained claim may be a dead worker's. So a rival counts only once a second, later claim of its run is heard.
    """

    def __init__(self, session: Session, worker: str, *, retain: bool) -> None:
        self._session, self._worker, self._retain = session, worker, retain
        self._own = Claim(secrets.token_hex(8), 0, [])
        self._connection, self._claim_at = 0, 0.0
        self._last_of_run: dict[str, int] = {}
        session.listen_if_allowed(topics.topic(topics.WORKERS, topics.ANY, "claim"), 0)

    def exchange(self, groups: list[str], messages: Sequence[Message], running_s: float) -> list[tuple[str, str]]:
        """Claims these groups when that is due. Returns those that the messages show a rival for, with the problem."""
        session = self._session
        if session.connections != self._connection or running_s >= self._claim_at or groups != self._own.groups:
            self._connection, self._claim_at = session.connections, running_s + CLAIM_EVERY_S
            self._own = Claim(self._own.run, self._own.number + 1, groups)
            own_topic = topics.topic(topics.WORKERS, self._worker, "claim")
            session.publish(own_topic, msgspec.json.encode(self._own), retain=self._retain)
        return [found for message in messages if message.topic.endswith("/claim") for found in self._conflicts(message)]

    def _conflicts(self, message: Message) -> list[tuple[str, str]]:
        try:
            claim = msgspec.json.decode(message.payload, type=Claim)
        except MALFORMED:
            return []
        before = self._last_of_run.pop(claim.run, claim.number)
        self._last_of_run[claim.run] = claim.number
        if len(self._last_of_run) > RUNS_KEPT:
            del self._last_of_run[next(iter(self._last_of_run))]
        if claim.run == self._own.run or claim.number <= before:
            return []
        if (rival := topics.parts(message.topic)[1][:64]) == self._worker:
            problem = (
                f"Two workers are named {rival}. They keep taking each other's connection, so each gets only some of "
                "the readings: stop one, or give each its own worker.name, login and groups."
            )
            return [(group, problem) for group in self._own.groups]
        first, second = sorted((self._worker, rival))  # so that both say the same
        problem = (
            f"The workers {first} and {second} both have this group, so its readings may be split between them and its "
            "alerts repeated: take it out of the worker.groups of one."
        )
        return [(group, problem) for group in sorted(set(self._own.groups).intersection(claim.groups))]
