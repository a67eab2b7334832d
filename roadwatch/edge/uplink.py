"""The agent's side of MQTT, on a thread of its own so that the cab never waits for the network."""

import logging
import queue
import threading
import time
from contextlib import suppress

import msgspec

from roadwatch.broker.delivery import Ack, Sender
from roadwatch.broker.session import Message, Session
from roadwatch.broker.settings import BrokerSettings
from roadwatch.broker.topics import topic
from roadwatch.edge.cab import is_for_the_cab
from roadwatch.store.outbox.outbox import Outbox, OutboxBusyError
from roadwatch.telemetry.events import Alert
from roadwatch.telemetry.wire import BACKLOG, LIVE, Status, is_feed

log = logging.getLogger(__name__)

_POLL_S = 0.1
_STATUS_EVERY_S = 30
_UNANSWERED_S = 20


class Uplink:
    def __init__(self, settings: BrokerSettings, group: str, device: str, outbox: Outbox) -> None:
        self.warnings: queue.Queue[Alert] = queue.Queue(100)  # alerts from the worker, for the cab
        self.failure: Exception | None = None
        self._outbox, self._device = outbox, device
        self._batches, self._acks = topic(group, device, "batch"), topic(group, device, "ack")
        self._status = topic(group, device, "status")
        subscriptions = {self._acks: 0} if is_feed(device) else {self._acks: 0, topic(group, device, "alerts"): 1}
        # With the epoch in it, two agents that were given one id do not throw each other off the broker.
        client_id = f"{group}-{device}-{outbox.epoch[:8]}"
        will = self._status, msgspec.json.encode(Status(online=False))
        self._session = Session(settings, client_id, subscriptions, will=will)
        self._epoch, self._sender = outbox.epoch, self._new_sender()
        self._status_connection, self._status_sent_at = 0, 0.0
        self._waiting_since: float | None = time.monotonic()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True, name="uplink")
        self._thread.start()

    @property
    def connected(self) -> bool:
        return self._session.connected

    def close(self) -> None:
        self._closing.set()
        self._thread.join(1)  # it may be stuck in connecting, and then has no connection to close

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
                    self._send_status(online=False)
            self._session.close()
        except Exception as error:
            self.failure = error

    def _exchange(self, messages: list[Message]) -> None:
        for message in messages:
            if message.topic != self._acks:
                self._on_alert(bytes(message.payload))
            elif self._epoch == self._outbox.epoch:
                self._on_ack(bytes(message.payload))
        if self._epoch != self._outbox.epoch:
            self._epoch, self._sender = self._outbox.epoch, self._new_sender()
        is_new = self._status_connection != self._session.connections
        if self._session.connected and (is_new or time.monotonic() > self._status_sent_at + _STATUS_EVERY_S):
            self._send_status(online=True)
        self._sender.pump()
        self._warn_if_unanswered()

    def _new_sender(self) -> Sender:
        return Sender(self._session, self._outbox, self._batches, lanes=(LIVE, BACKLOG))

    def _on_ack(self, payload: bytes) -> None:
        try:
            ack = msgspec.json.decode(payload, type=Ack)
        except (ValueError, RecursionError):
            return
        if ack.epoch != self._epoch or ack.lane not in (LIVE, BACKLOG):
            return
        self._waiting_since = time.monotonic()
        if self._outbox.was_numbered(ack.lane, ack.seq):
            self._sender.on_ack(payload)
        else:
            log.warning("The worker is ahead of this outbox, which must be a copy or a backup. Numbering afresh.")
            self._outbox.renumber()

    def _on_alert(self, payload: bytes) -> None:
        with suppress(ValueError, RecursionError, queue.Full):
            alert = msgspec.json.decode(payload, type=Alert)
            if alert.device == self._device and is_for_the_cab(alert):
                self.warnings.put_nowait(alert)

    def _send_status(self, *, online: bool) -> None:
        self._session.publish(self._status, msgspec.json.encode(Status(online, self._outbox.backlog())))
        self._status_connection, self._status_sent_at = self._session.connections, time.monotonic()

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
