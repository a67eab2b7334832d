"""Step 5: acknowledges what has been committed, and sends the journal's events on to MQTT and to the console."""

import time
from collections import deque
from collections.abc import Sequence

import msgspec
from paho.mqtt.client import MQTTMessageInfo

from roadwatch.broker.delivery import Sender
from roadwatch.broker.message import Message
from roadwatch.broker.session import Session
from roadwatch.broker.topics import WORKERS, topic
from roadwatch.store.journal import Journal
from roadwatch.stream.groups import Groups

ITEMS_IN_FLIGHT = 16
LONGEST_LAST_WAIT_S = 2.0


class Outlets:
    """An event leaves the journal only once its receiver has it. The series have a thread: see `SeriesWriter`."""

    def __init__(self, worker: str, journal: Journal, session: Session) -> None:
        self._session, self._mqtt = session, MqttOutlet(journal, session)
        self._console = Sender(session, ConsoleQueue(journal), topic(WORKERS, worker, "events"))
        self._console_acks = topic(WORKERS, worker, "events-ack")

    def publish(self, committed: list[Message], groups: Groups) -> None:
        for group in groups:
            is_judged = group.clock.live and group.clock.now  # so a doubted leap is not passed on to agents
            group.publishers.batches.acknowledge(self._session, group.clock.now if is_judged else time.time())
        self._session.confirm(committed)
        self._mqtt.pump()
        self._console.pump()

    def take_acks(self, messages: list[Message]) -> list[Message]:
        """Takes the console's acks out of the messages."""
        others = []
        for message in messages:
            if message.topic == self._console_acks:
                self._console.on_ack(message.payload)
            else:
                others.append(message)
        return others

    def wait_for_confirmations(self) -> None:
        """Before stopping, or the next run would publish those alerts again."""
        deadline = time.monotonic() + LONGEST_LAST_WAIT_S
        while not self._mqtt.settle() and self._session.connected and time.monotonic() < deadline:
            self._session.poll(0.1)


class MqttOutlet:
    """Publishes at least once. Only a failure between publishing and the broker's answer repeats a message."""

    def __init__(self, journal: Journal, session: Session) -> None:
        self._journal, self._session = journal, session
        self._in_flight: deque[tuple[int, list[MQTTMessageInfo | None]]] = deque()
        self._connection = 0

    def settle(self) -> bool:
        """Marks as done what the broker has confirmed, and returns whether that is all that was sent."""
        while self._in_flight and all(map(_is_confirmed, self._in_flight[0][1])):
            self._journal.mark_done("mqtt", self._in_flight.popleft()[0])
        return not self._in_flight

    def pump(self) -> None:
        self.settle()
        if self._connection != self._session.connections:
            self._connection = self._session.connections
            self._in_flight.clear()
        if self._session.connected:
            sent = self._in_flight[-1][0] if self._in_flight else 0
            for seq, body in self._journal.waiting("mqtt", sent, ITEMS_IN_FLIGHT - len(self._in_flight)):
                messages = msgspec.msgpack.decode(body)
                self._in_flight.append((seq, [self._session.publish(name, text, 1) for name, text in messages]))


def _is_confirmed(info: MQTTMessageInfo | None) -> bool:
    return info is not None and not info.rc and info.is_published()


class ConsoleQueue:
    """The journal's event batches, as a `Sender` wants them."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self.epoch = journal, journal.epoch

    def batches(self, lane: int, after: int, limit: int) -> Sequence[tuple[int, bytes]]:
        return self._journal.waiting("console", after, limit)

    def acknowledge(self, lane: int, seq: int) -> None:
        self._journal.mark_done("console", seq)
