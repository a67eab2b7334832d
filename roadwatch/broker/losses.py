"""Notices when a broker has lost messages that it had confirmed to their publishers. It never says so itself.

- Any broker that has lost the worker's session shows that when the worker connects.
- Mosquitto numbers a message for its receiver before it finds the queue full, so dropped ones leave a gap in the
  numbers. The worker sends itself a probe now and then, so that a gap at the end shows too.
- Mosquitto saves its queues only now and then, and when it is stopped. Just before that last save it sends the delayed
  wills. So if it has restarted and the worker's own will has not come back, it was killed.
"""

import logging
import time
from collections.abc import Sequence
from itertools import pairwise

import msgspec
from msgspec import Struct

from roadwatch.broker import topics
from roadwatch.broker.message import Message
from roadwatch.broker.session import Session
from roadwatch.store.boot import boot_id
from roadwatch.store.journal import Changes, Journal

log = logging.getLogger(__name__)

PROBE_EVERY_S = 5.0
NUMBERS = 65535  # MQTT numbers messages from 1 to this, and then starts again
PROMPT_S = 1.0  # after a longer cycle, an uptime may have waited too long to date the broker's start
START_ERROR_S = PROMPT_S + 1.5  # uptimes are in whole seconds
WILL = b"will"

_ADVICE = "Agents send theirs again."
SESSION_LOST = (
    "The broker has lost the worker's session, and with it any plain JSON that was sent while the worker was not "
    f"connected. {_ADVICE} Turn on the broker's persistence."
)
KILLED = (
    "The broker was killed, or its machine lost power. Plain JSON that it had confirmed since its last save, and not "
    f"yet passed to the worker, is lost. {_ADVICE}"
)


class _Remembered(Struct):
    last_number: int | None = None
    numbers_in_order: bool = True  # False for a broker that uses a number again as soon as it is free
    broker_started: float | None = None  # at the latest
    boot: str = ""  # of this machine, when that was measured
    wall_offset: float = 0.0  # the wall clock less the monotonic one, at the same moment


class Losses:
    def __init__(self, session: Session, worker: str, journal: Journal) -> None:
        self._session, self._note = session, f"session:{worker}"
        self._saved: bytes | None = journal.note(self._note)
        self._state = msgspec.json.decode(self._saved or b"{}", type=_Remembered)
        self._boot = boot_id()
        self._probe_topic = topics.topic(topics.WORKERS, worker, "probe")
        self._connection = self._new_sessions = 0
        self._probed_at = self._checked_at = 0.0
        self._is_first_message = self._has_caught_up = False  # of this connection
        self._seemed_restarted = False
        self._started_before: float | None = None  # until it is known whether the broker has been killed since
        session.listen_if_allowed(self._probe_topic, 1)
        session.listen_if_allowed(topics.UPTIME, 0)
        session.delayed_will = (self._probe_topic, WILL)

    def check(
        self, messages: Sequence[Message], notices: Sequence[Message], now: float, changes: Changes
    ) -> str | None:
        """Says what has been lost, if anything. `notices` are those of the `messages` that no device has sent."""
        session = self._session
        if not session.connection_number:
            return None
        if session.connection_number != self._connection:
            self._connection, self._started_before = session.connection_number, self._state.broker_started
            self._is_first_message, self._has_caught_up, self._probed_at = True, False, 0.0
        loss = self._lost_session()
        if session.speaks_version_5:
            loss = self._dropped([message.mid for message in messages if message.qos]) or loss
            loss = self._killed(notices, now) or loss
            if abs(now - self._probed_at) >= PROBE_EVERY_S and session.publish(self._probe_topic, self._probe(), 1):
                self._probed_at = now
        else:
            self._state = _Remembered()
        self._checked_at = now
        if (state := msgspec.json.encode(self._state)) != self._saved:
            self._saved = changes.notes[self._note] = state
        if loss:
            log.warning("%s", loss)
        return loss

    def _probe(self) -> bytes:
        return str(self._connection).encode()

    def _lost_session(self) -> str | None:
        before, self._new_sessions = self._new_sessions, self._session.new_sessions
        if before == self._new_sessions:
            return None
        self._state, self._started_before = _Remembered(), None
        return SESSION_LOST if self._saved else None

    def _dropped(self, numbers: list[int]) -> str | None:
        state = self._state
        if not (numbers and state.numbers_in_order):
            return None
        last, state.last_number = state.last_number or numbers[0] - 1, numbers[-1]
        # A connection starts with what was never confirmed, which may lie behind the last number.
        if self._is_first_message and (numbers[0] == 1 or (numbers[0] - last - 1) % NUMBERS > NUMBERS // 2):
            last = numbers[0] - 1
        self._is_first_message = False
        if not (numbers[-1] - last - len(numbers)) % NUMBERS:
            return None
        gaps = [(after, (after - before - 1) % NUMBERS) for before, after in pairwise([last, *numbers])]
        if any(gap and number == 1 for number, gap in gaps):
            state.numbers_in_order = False
            return None
        return (
            f"The broker has dropped at least {sum(gap for _, gap in gaps):,} messages that waited for the worker, so "
            f"plain JSON is lost. {_ADVICE} Raise max_queued_messages and max_queued_bytes in mosquitto.conf."
        )

    def _killed(self, notices: Sequence[Message], now: float) -> str | None:
        loss, is_prompt = None, self._has_caught_up and 0 <= now - self._checked_at <= PROMPT_S
        for topic, payload, _, _ in notices:
            if topic == self._probe_topic:
                self._has_caught_up |= payload == self._probe()  # so a will would have come by now
                if payload == WILL:
                    self._started_before = None
            elif topic == topics.UPTIME and (seconds := payload.partition(b" ")[0]).isdigit():
                self._allow_for_clock_step(now)
                started = self._state.broker_started = now - float(seconds)
                if is_prompt and self._started_before is not None:
                    # One late uptime can make the start look later, so the next must say the same.
                    has_restarted = started > self._started_before + START_ERROR_S
                    loss = KILLED if has_restarted and self._seemed_restarted else None
                    self._seemed_restarted = has_restarted and not loss
                    if not self._seemed_restarted:
                        self._started_before = None
        return loss

    def _allow_for_clock_step(self, now: float) -> None:
        """A wall clock that is set forward moves the broker's start with it, which would look like a restart."""
        state, wall_offset = self._state, now - time.monotonic()
        if self._started_before is not None and state.boot == self._boot:
            self._started_before += wall_offset - state.wall_offset
        state.boot, state.wall_offset = self._boot, wall_offset
