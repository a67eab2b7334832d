"""An MQTT connection that mends itself, driven by its owner's loop rather than by a thread."""

import logging
import select
import socket
import ssl
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from paho.mqtt.client import Client, ConnectFlags, MQTTMessage, MQTTMessageInfo
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from roadwatch.backoff import Backoff
from roadwatch.broker.bulk_client import BulkClient
from roadwatch.broker.message import Message
from roadwatch.broker.settings import BrokerSettings

log = logging.getLogger(__name__)

KEEPALIVE_S = 30
CONNECT_TIMEOUT_S = 5.0
RECONNECT = Backoff(first_s=0.1, longest_s=2)
NEVER_EXPIRES = 0xFFFFFFFF
WILL_DELAY_S = 365 * 86400
WITH_WILL = 4  # MQTT 5's reason for a disconnection
MAX_POLL_BYTES, MAX_POLL_S = 1 << 20, 0.05  # a larger cycle costs more for each reading, in fresh memory


class Session:
    """Call `poll` often, from one thread. It connects, subscribes, and moves on to the next broker on a failure.

    `poll` can block for `connect_timeout_s` while it connects, so work that cannot wait needs another thread.
    A `durable` session asks the broker to hold its QoS 1 messages until `confirm`, across restarts too.
    """

    def __init__(
        self,
        settings: BrokerSettings,
        client_id: str,
        subscriptions: Mapping[str, int],
        *,
        will: tuple[str, bytes] | None = None,
        durable: bool = False,
        connect_timeout_s: float = CONNECT_TIMEOUT_S,
    ) -> None:
        self.connected = False  # and subscribed
        self.connections = 0  # rises with each new connection; what was in flight before may be lost
        self.connection_number = 0  # rises sooner: messages can come before the subscriptions are answered
        self.new_sessions = 0  # how often the broker has had no session to go on with
        # Sent only when the broker is stopped, and only under MQTT 5. Set it before the first `poll`.
        self.delayed_will: tuple[str, bytes] | None = None
        self.problem: str | None = None
        self.busy = False  # the last poll left messages unread
        self._settings, self._client_id, self._will, self._durable = settings, client_id, will, durable
        self._subscriptions, self._connect_timeout_s = dict(subscriptions), connect_timeout_s
        self._stale: Sequence[str] = ()
        self._optional: dict[str, int] = {}
        self._optional_mid: int | None = None
        self._has_made_room = False  # on this connection, by ending the stale subscriptions
        self._tls = None
        if any(url.startswith("mqtts:") for url in settings.addresses):
            self._tls = ssl.create_default_context(cafile=settings.ca_file)
        # Only MQTT 5 can widen the broker's window of unconfirmed messages, but not every broker speaks it.
        self._version_5 = dict.fromkeys(settings.addresses, durable and bool(settings.urls))
        self._client: BulkClient | None = None
        self._inbox: list[Message] = []
        self._inbox_bytes = 0
        self._attempts = 0
        self._retry_at = self._deadline = 0.0
        self._failures = 0
        self._answered = False
        self._refusal: str | None = None

    @property
    def url(self) -> str:
        return self._settings.addresses[self._attempts % len(self._settings.addresses)]

    @property
    def speaks_version_5(self) -> bool:
        """On this connection, or if there is none, on the next."""
        return self._version_5[self.url]

    def poll(self, timeout: float) -> list[Message]:
        """Waits up to `timeout` for messages, and goes on reading for up to `MAX_POLL_S` while more are there."""
        if self._client is None and time.monotonic() >= self._retry_at:
            self._connect()
        if self._client is None:
            time.sleep(min(timeout, max(self._retry_at - time.monotonic(), 0)))
            return []
        try:
            self._exchange(self._client, timeout)
        except (OSError, ValueError) as error:
            self._refusal = self._refusal or str(error)
        if self._inbox:  # the answer to our subscriptions may be behind a long backlog
            self._deadline = time.monotonic() + 2 * self._connect_timeout_s
        if not self.connected and time.monotonic() > self._deadline:
            self._refusal = self._refusal or "it does not answer"
        if self._refusal or self._client.socket() is None:
            self._drop(self._refusal or "the connection closed")
        messages, self._inbox, self._inbox_bytes = self._inbox, [], 0
        return messages

    def publish(self, topic: str, payload: bytes, qos: int = 0, *, retain: bool = False) -> MQTTMessageInfo | None:
        """Returns None, having sent nothing, when there is no connection. Nothing is kept for a later one."""
        if self._client is None or not self.connected:
            return None
        return self._client.publish(topic, payload, qos, retain)

    def publish_all(self, messages: Iterable[tuple[str, bytes]]) -> None:
        """As `publish` at QoS 0, but far cheaper for many small ones. The topics must be valid."""
        if self._client is not None and self.connected:
            self._client.publish_all(messages)

    def subscribe(self, subscriptions: Mapping[str, int], stale: Sequence[str] = ()) -> None:
        """Makes these the subscriptions of this connection and the next. Earlier ones last until `unsubscribe`.

        The `stale` ones are ended sooner if the broker has no room for both.
        """
        added = [(name, qos) for name, qos in subscriptions.items() if name not in self._subscriptions]
        self._subscriptions, self._stale, self._has_made_room = dict(subscriptions), stale, False
        if added and self._client is not None and self._answered:
            self._client.subscribe(added)

    def listen_if_allowed(self, topic_filter: str, qos: int) -> None:
        """A subscription that the broker may refuse. Make it before the first `poll`."""
        self._optional[topic_filter] = qos

    def unsubscribe(self, filters: list[str]) -> None:
        if self._client is not None:
            self._client.unsubscribe(filters)

    def confirm(self, messages: Sequence[Message]) -> None:
        """Lets the broker forget messages from the last `poll` of a durable session."""
        if self._client is not None:
            self._client.confirm([message.mid for message in messages if message.qos])

    def close(self) -> None:
        """Leaves in good order, so the will is not sent. A delayed will stays."""
        if self._client is not None:
            keeps_will = self.delayed_will and self.speaks_version_5
            self._client.disconnect(ReasonCode(PacketTypes.DISCONNECT, identifier=WITH_WILL) if keeps_will else None)
            self._client.loop_write()
        self._client, self.connected = None, False

    def _exchange(self, client: BulkClient, timeout: float) -> None:
        link: Any = client.socket()
        if link is None:
            return
        if not client.has_unread:
            select.select([link], [link] if client.want_write() else [], [], timeout)
        if client.want_write():
            client.loop_write()
        stop = time.monotonic() + MAX_POLL_S
        while True:
            before = len(self._inbox)
            self.busy = self._inbox_bytes > MAX_POLL_BYTES or time.monotonic() > stop
            if client.loop_read() or self.busy:
                break
            # Asking costs a system call, so ask only after a read that gave no message.
            if len(self._inbox) == before and not (client.has_unread or select.select([link], [], [], 0)[0]):
                break
        client.loop_misc()

    def _connect(self) -> None:
        address, version_5 = urlsplit(self.url), self._version_5[self.url]
        client = BulkClient(
            CallbackAPIVersion.VERSION2,
            self._client_id,
            clean_session=None if version_5 else not self._durable,
            protocol=MQTTProtocolVersion.MQTTv5 if version_5 else MQTTProtocolVersion.MQTTv311,
            reconnect_on_failure=False,
            manual_ack=self._durable,
        )
        client.on_connect, client.on_subscribe, client.on_message = self._on_connect, self._on_subscribe, self._hear
        client.keep = self._keep
        client.connect_timeout = self._connect_timeout_s
        client.max_inflight_messages = 0
        if self._settings.username:
            password = self._settings.password
            client.username_pw_set(self._settings.username, password.get_secret_value() if password else None)
        if address.scheme == "mqtts":
            client.tls_set_context(self._tls)
        if self._will:
            client.will_set(*self._will, qos=1)
        elif self.delayed_will and version_5:
            delay = Properties(PacketTypes.WILLMESSAGE)  # type: ignore[no-untyped-call]
            delay.WillDelayInterval = WILL_DELAY_S
            client.will_set(*self.delayed_will, qos=1, properties=delay)
        options: dict[str, Any] = {}
        if version_5:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.ReceiveMaximum, properties.SessionExpiryInterval = 65535, NEVER_EXPIRES
            options = {"clean_start": False, "properties": properties}
        self._answered, self._refusal, self._has_made_room = False, None, False
        try:
            port = address.port or (8883 if address.scheme == "mqtts" else 1883)
            client.connect(address.hostname or "", port, KEEPALIVE_S, **options)
            link: Any = client.socket()
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except (OSError, AttributeError) as error:
            self._drop(str(error))
            return
        self._client, self._deadline = client, time.monotonic() + 2 * self._connect_timeout_s

    def _drop(self, reason: str) -> None:
        may_be_the_version = self._client is not None and not self._answered and self._durable and self._settings.urls
        was_trying_5 = may_be_the_version and self._version_5[self.url]
        if may_be_the_version:
            self._version_5[self.url] = not was_trying_5
        if not was_trying_5:
            problem = f"No connection to the broker at {self.url}: {reason}"
            if self.problem is None or (problem != self.problem and len(self._settings.addresses) == 1):
                log.warning("%s. Trying again.", problem)
            self.problem = problem
            self._attempts += 1
        if self._client is not None and (link := self._client.socket()) is not None:
            link.close()
        self._client, self.connected = None, False
        self._retry_at = time.monotonic() + RECONNECT.after(self._failures)
        self._failures += 1

    def _on_connect(self, client: Client, _: Any, flags: ConnectFlags, reason: ReasonCode, __: Any) -> None:
        self._answered = reason != "Unsupported protocol version"
        if reason.is_failure:
            self._refusal = f"it refused us ({reason})"
            return
        self.connection_number += 1
        self.new_sessions += not flags.session_present
        self._optional_mid = client.subscribe(list(self._optional.items()))[1] if self._optional else None
        if self._subscriptions:
            client.subscribe(list(self._subscriptions.items()))
        else:
            self._become_ready()

    def _on_subscribe(self, client: Client, _: Any, mid: int, reasons: list[ReasonCode], __: Any) -> None:
        if mid == self._optional_mid:
            self._optional_mid = None
        elif not any(reason.is_failure for reason in reasons):
            self._become_ready()
        elif self._stale and not self._has_made_room:
            self._has_made_room = True
            client.unsubscribe(list(self._stale))
            client.subscribe(list(self._subscriptions.items()))
        else:
            self._refusal = "it refused a subscription"

    def _become_ready(self) -> None:
        if self.problem:
            log.info("Connected to the broker at %s.", self.url)
        self.connections += not self.connected  # a later subscription is answered here too
        self.connected, self.problem, self._failures = True, None, 0

    def _hear(self, _: Client, __: Any, message: MQTTMessage) -> None:
        self._keep(Message(message.topic, bytes(message.payload), message.mid, message.qos))

    def _keep(self, message: Message) -> None:
        self._inbox.append(message)
        self._inbox_bytes += len(message.payload)
