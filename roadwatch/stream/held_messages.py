"""Plain JSON that the broker has confirmed and the worker has yet to decode. It waits in the journal, in order.

A sender over its rate limit cannot simply go unconfirmed: MQTT confirms in order, so all behind it would wait too.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import groupby
from operator import itemgetter

import msgspec

from roadwatch.broker import topics
from roadwatch.broker.message import Message
from roadwatch.broker.session import MAX_POLL_BYTES
from roadwatch.readers.column_maps import Map
from roadwatch.readers.convert import convert_rows
from roadwatch.readers.formats.json_rows import rows_in
from roadwatch.store.journal import INBOX, Changes, Journal
from roadwatch.stream.publishers import LEAST_MESSAGE_BYTES, Publisher
from roadwatch.telemetry.wire import MALFORMED

RELEASED = "released"  # stands in the channel's place for a message whose turn has come
TURN_BYTES, CYCLE_BYTES = 125_000, 250_000  # released for one sender at a time, and for all in one cycle
_ENCODING_BYTES = 10  # the most that the journal's encoding adds to a topic and its payload

_decode = msgspec.msgpack.Decoder(list[tuple[str, bytes]]).decode


class HeldMessages:
    def __init__(self, journal: Journal) -> None:
        self.limit_bytes = 0.0
        self._journal = journal
        # By topic, in the order of their turns.
        self._bytes = {sender: size for sender, size in journal.held_bytes().items() if sender != INBOX}
        self._total_bytes = sum(self._bytes.values())
        self._unsaved: dict[str, list[bytes]] = defaultdict(list)

    def __contains__(self, topic: str) -> bool:
        return topic in self._bytes

    def hold(self, publisher: Publisher, payload: bytes) -> bool:
        """False if there is no room. No sender may hold more than is left free, so some is always left for others."""
        topic = publisher.plain_topic
        own, size = self._bytes.get(topic, 0), len(topic) + len(payload) + _ENCODING_BYTES
        if own + size > self.limit_bytes - self._total_bytes:
            return False
        self._bytes[topic], self._total_bytes = own + size, self._total_bytes + size
        self._unsaved[topic].append(payload)
        publisher.is_held_back = True
        return True

    def save(self, changes: Changes) -> None:
        for topic, payloads in self._unsaved.items():
            bodies = [msgspec.msgpack.encode([(topic, payload) for payload in turn]) for turn in _in_turns(payloads)]
            changes.held += [(topic, body) for body in bodies]
            estimate = sum(map(len, payloads)) + len(payloads) * (len(topic) + _ENCODING_BYTES)
            self._count(topic, sum(map(len, bodies)) - estimate)
        self._unsaved.clear()

    def from_inbox(self, changes: Changes) -> list[Message]:
        """What the embedded broker has confirmed: as much as one poll of another broker would bring."""
        messages, size = [], 0
        for seq, body in self._journal.held(INBOX) if self._journal.inbox_bytes else ():
            messages += [Message(topic, payload) for topic, payload in _decode(body)]
            changes.released.append(seq)
            if (size := size + len(body)) > MAX_POLL_BYTES:
                break
        return messages

    def release(self, publisher_of: Callable[[str], Publisher | None], now: float, changes: Changes) -> list[Message]:
        """The senders take turns, within a share of the cycle that leaves the live senders on time."""
        messages: list[Message] = []
        spent = 0
        for topic in list(self._bytes):
            if spent >= CYCLE_BYTES:
                break
            if publisher := publisher_of(topic):
                payloads = self._take_turn(publisher, now, changes)
                released = f"{topic.rpartition('/')[0]}/{RELEASED}"
                messages += [Message(released, payload) for payload in payloads]
                spent += _cost(payloads)
        return messages

    def _take_turn(self, publisher: Publisher, now: float, changes: Changes) -> list[bytes]:
        topic, spent = publisher.plain_topic, 0
        taken: list[bytes] = []
        for seq, body in self._journal.held(topic):
            if spent >= TURN_BYTES or not publisher.may_catch_up(now):
                break
            payloads = [payload for _, payload in _decode(body)]
            publisher.charge(cost := _cost(payloads))
            taken, spent = taken + payloads, spent + cost
            changes.released.append(seq)
            self._count(topic, -len(body))
        if left := self._bytes.pop(topic):
            self._bytes[topic] = left  # at the back of the line
        publisher.is_held_back = bool(left)
        return taken

    def _count(self, topic: str, size: int) -> None:
        self._bytes[topic] += size
        self._total_bytes += size


def _cost(payloads: list[bytes]) -> int:
    return sum(max(len(payload), LEAST_MESSAGE_BYTES) for payload in payloads)


def _in_turns(payloads: list[bytes]) -> Iterator[list[bytes]]:
    start = cost = 0
    for end, payload in enumerate(payloads, start=1):
        cost += max(len(payload), LEAST_MESSAGE_BYTES)
        if cost >= TURN_BYTES or end == len(payloads):
            yield payloads[start:end]
            start, cost = end, 0


def without_erased(body: bytes, maps: dict[str, Map], is_erased: Callable[[str, str | None], bool]) -> bytes:
    """A held item without erased drivers' readings, in the groups that `maps` has. They go whatever their date, since
    all that is held was received before the erasure.

    What cannot be read goes too: it would only be quarantined, and there is no telling whom it names.
    """
    kept: list[tuple[str, bytes]] = []
    for topic, run in groupby(_decode(body), itemgetter(0)):
        group, device, _ = topics.parts(topic)
        if group not in maps:
            kept += run
            continue
        messages = [_rows(payload, maps[group]) for _, payload in run]
        readings, report = convert_rows([row for rows in messages for row in rows], maps[group], device)
        drivers = zip(report.kept.tolist(), readings.column("driver").tolist(), strict=True)
        allowed, first = {number for number, driver in drivers if not is_erased(group, driver)}, 0
        for rows in messages:
            if left := [row for number, row in enumerate(rows, first) if number in allowed]:
                kept.append((topic, msgspec.json.encode(left)))
            first += len(rows)
    return msgspec.msgpack.encode(kept)


def _rows(payload: bytes, column_map: Map) -> list[object]:
    try:
        return rows_in(msgspec.json.decode(payload), column_map.records)
    except MALFORMED:
        return []
