"""The agent's side of MQTT, on a thread of its own so that the cab never waits for the network."""

import logging
import math
import queue
import secrets
import threading
import time
from contextlib import suppress

import msgspec

from roadwatch.broker.delivery import RESEND, Ack, CompactAck, decode_ack
from roadwatch.broker.message import Message
from roadwatch.broker.session import Session
from roadwatch.broker.settings import BrokerSettings
from roadwatch.broker.topics import topic
from roadwatch.edge.batch_sender import BatchSender
from roadwatch.edge.cab import is_for_the_cab
from roadwatch.edge.clock import AgentClock
from roadwatch.store.outbox.outbox import Outbox, OutboxBusyError
from roadwatch.telemetry.events import Alert
from roadwatch.telemetry.text import counted
from roadwatch.telemetry.wire import BACKLOG, LIVE, Status, is_feed

log = logging.getLogger(__name__)

_POLL_S = 0.1
_CONNECT_TIMEOUT_S = 15.0  # a connection takes several round trips, and on a mobile link each can take seconds
_STATUS_EVERY_S, _QUIET_STATUS_EVERY_S = 30, 300
_SETTLES_S = 120  # after a restart, the broker can send the last will of the old connection this much later
_SMALL_BACKLOG = 60
_CHECK_TIME_EVERY_S = 300
_UNANSWERED_S = 20
_LOG_REFUSALS_EVERY_S = 600


class Uplink:
    def __init__(self, settings: BrokerSettings, group: str, device: str, outbox: Outbox, clock: AgentClock) -> None:
        self.warnings: queue.Queue[Alert] = queue.Queue(100)  # alerts from the worker, for the cab
        self.failure: Exception | None = None
        self.heard_old_worker = False  # one whose acks do not say what it refused
        self._outbox, self._device, self._clock = outbox, device, clock
        self._acks, self._status = topic(group, device, "ack"), topic(group, device, "status")
        subscriptions = {self._acks: 0} if is_feed(device) else {self._acks: 0, topic(group, device, "alerts"): 1}
        # Random, so that two agents that were given one id do not throw each other off the broker.
        client_id = f"{group}-{device}-{secrets.token_hex(4)}"
        will = self._status, msgspec.json.encode(Status(online=False))
        self._session = Session(settings, client_id, subscriptions, will=will, connect_timeout_s=_CONNECT_TIMEOUT_S)
        self._sender = BatchSender(self._session, outbox, topic(group, device, "batch"))
        self._connection, self._greetings, self._reported_backlog = 0, 0, 0
        self._connected_at = self._status_due_at = self._status_sent_at = 0.0
        self._answered_at = self._refusals_logged_at = -math.inf
        self._waiting_since: float | None = time.monotonic()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True, name="uplink")
        self._thread.start()

    @property
    def connected(self) -> bool:
        return self._session.connected

    def close(self) -> None:
        self._closing.set()
        self._thread.join(10 if self.connected else 1)  # it may be stuck in connecting, with no connection to close

    def _run(self) -> None:
        try:
            while True:
                messages = self._session.poll(_POLL_S)
                if self._closing.is_set():
                    break
                with suppress(OutboxBusyError), self._outbox.lock:
                    self._exchange(messages)
            if self._session.connected:
                with suppress(OutboxBusyError):
                    # The worker takes no backlog from a status that says offline, since the last will cannot know it.
                    self._send_status(online=True)
                    self._send_status(online=False)
            self._session.close()
        except Exception as error:
            self.failure = error

    def _exchange(self, messages: list[Message]) -> None:
        for message in messages:
            if message.topic != self._acks:
                self._on_alert(bytes(message.payload))
            elif ack := decode_ack(bytes(message.payload)):
                self._on_ack(ack)
        if self._session.connected:
            self._report_status()
            self._sender.pump()
            self._ask_for_the_time()
        self._warn_if_unanswered()

    def _on_ack(self, ack: Ack) -> None:
        if ack.epoch != self._outbox.epoch or ack.lane not in (LIVE, BACKLOG):
            return
        self._waiting_since = self._answered_at = time.monotonic()
        if not isinstance(ack, CompactAck):
            self.heard_old_worker = True
            self._clock.hear_worker(None)
        else:
            if ack.time is not None:
                self._clock.hear_worker(ack.time)
            self._note_refusals(ack)
        if not self._outbox.was_numbered(ack.lane, ack.seq):
            log.warning("The worker is ahead of this outbox, which must be a copy or a backup. Numbering afresh.")
            self._outbox.renumber()
        self._sender.take_ack(ack)

    def _note_refusals(self, ack: CompactAck) -> None:
        reason = "".join(filter(str.isprintable, ack.reason))
        is_news = self._outbox.note_refused(ack.refused, reason)
        if is_news and time.monotonic() > self._refusals_logged_at + _LOG_REFUSALS_EVERY_S:
            self._refusals_logged_at = time.monotonic()
            log.warning(
                "The worker has refused %s so far: %s", counted(self._outbox.refusals.readings, "reading"), reason
            )

    def _on_alert(self, payload: bytes) -> None:
        with suppress(ValueError, RecursionError, queue.Full):
            alert = msgspec.json.decode(payload, type=Alert)
            if alert.device == self._device and is_for_the_cab(alert):
                self.warnings.put_nowait(alert)

    def _ask_for_the_time(self) -> None:
        since_s = time.monotonic() - self._sender.greeted_at
        if self._outbox.holds_provisional() or self._clock.awaits_second_opinion:
            if since_s > RESEND.after(self._greetings):
                self._greetings += 1
                self._sender.greet()
                if not self._sender.compact:  # an old worker answers a greeting only once it has had a batch
                    self._outbox.ask_for_an_answer()
            return
        self._greetings = 0
        if since_s > _CHECK_TIME_EVERY_S and self._clock.snapshot().basis == "worker":
            self._sender.greet()

    def _report_status(self) -> None:
        """While its batches are being answered and there is no backlog to tell of, a status would say nothing new."""
        now = time.monotonic()
        if self._connection != self._session.connections:
            self._connection, self._connected_at, self._status_due_at = self._session.connections, now, now
        if now >= self._status_due_at:
            is_quiet = (
                now > self._connected_at + _SETTLES_S
                and now < min(self._answered_at + _STATUS_EVERY_S, self._status_sent_at + _QUIET_STATUS_EVERY_S)
                and max(self._outbox.backlog(), self._reported_backlog) <= _SMALL_BACKLOG
            )
            if not is_quiet:
                self._send_status(online=True)
            self._status_due_at = now + _STATUS_EVERY_S

    def _send_status(self, *, online: bool) -> None:
        self._reported_backlog, self._status_sent_at = self._outbox.backlog(), time.monotonic()
        self._session.publish(self._status, msgspec.json.encode(Status(online, self._reported_backlog)))

    def _warn_if_unanswered(self) -> None:
        if self._waiting_since is None:
            return
        if not self._session.connected or not self._outbox.awaits_answer():
            self._waiting_since = time.monotonic()
        elif time.monotonic() > self._waiting_since + _UNANSWERED_S:
            self._waiting_since = None
            log.warning(
                "No worker answers: is `roadwatch serve` on this broker, and may %s publish? The outbox waits.",
                self._device,
            )
