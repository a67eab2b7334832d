"""A broker inside the process, for one machine. It has no access control, so it listens on loopback only.

amqtt confirms a message at once and keeps it nowhere, so plain JSON goes to the worker through an `Inbox` instead.
That leans on amqtt's internals, so pyproject.toml holds amqtt to one minor version.
"""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from amqtt.adapters import StreamReaderAdapter, StreamWriterAdapter
from amqtt.broker import Broker
from amqtt.errors import BrokerError
from amqtt.mqtt.protocol.broker_handler import BrokerProtocolHandler

from roadwatch.broker.inbox import Inbox
from roadwatch.store.journal import Journal
from roadwatch.telemetry.errors import RoadwatchError


class _PacedReader(StreamReaderAdapter):  # type: ignore[misc]
    """Leaves a publisher's messages in its socket while the inbox has no room, which bounds the memory."""

    inbox: Inbox | None = None  # set once the client has sent plain JSON; the worker and the console never wait

    async def read(self, n: int = -1) -> bytes:
        if self.inbox:
            await self.inbox.has_room.wait()
        data: bytes = await super().read(n)
        return data


class _KeepingHandler(BrokerProtocolHandler):  # type: ignore[misc]
    """One client's connection."""

    def __init__(self, plugins: Any, inbox: Inbox, reader: _PacedReader) -> None:
        super().__init__(plugins)
        self._inbox, self._paced_reader = inbox, reader

    async def handle_publish(self, packet: Any) -> None:
        if self._inbox.wants(packet.topic_name or ""):
            self._inbox.add(packet.topic_name, bytes(packet.data or b""))
            self._paced_reader.inbox = self._inbox
        # Its messages on other topics wait too, since MQTT wants a client's messages confirmed in order.
        if packet.qos and self._paced_reader.inbox:
            await self._inbox.written()
        await super().handle_publish(packet)


class _KeepingBroker(Broker):  # type: ignore[misc]
    def __init__(self, port: int, inbox: Inbox) -> None:
        listeners = {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}}
        plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
        super().__init__({"listeners": listeners, "plugins": plugins})
        self._inbox = inbox

    async def start(self) -> None:
        await super().start()
        self._writing = asyncio.create_task(self._inbox.run())

    async def shutdown(self) -> None:
        await super().shutdown()
        await self._inbox.written()  # QoS 0 messages have had nobody waiting for them
        self._writing.cancel()

    async def stream_connected(self, reader: Any, writer: Any, listener_name: str) -> None:
        await self._client_connected(listener_name, _PacedReader(reader), StreamWriterAdapter(writer))

    async def _initialize_client_session(self, reader: _PacedReader, *connection: Any) -> tuple[_KeepingHandler, Any]:
        _, session = await super()._initialize_client_session(reader, *connection)
        return _KeepingHandler(self.plugins_manager, self._inbox, reader), session


@contextmanager
def embedded_broker(port: int, journal: Journal, owns: Callable[[str], bool]) -> Iterator[None]:
    """`owns` says whether a group is among those of the journal's worker."""
    for chatty in ("amqtt", "transitions", "asyncio"):
        logging.getLogger(chatty).setLevel(logging.CRITICAL)

    async def start() -> _KeepingBroker:
        broker = _KeepingBroker(port, Inbox(journal, owns))
        await broker.start()
        return broker

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="broker", daemon=True).start()
    try:
        try:
            broker = asyncio.run_coroutine_threadsafe(start(), loop).result()
        except (BrokerError, OSError) as error:
            raise RoadwatchError(
                f"the embedded broker cannot listen on 127.0.0.1:{port} ({error.__cause__ or error}): "
                f"set broker.embedded_port, or use the broker there with --broker mqtt://127.0.0.1:{port}"
            ) from None
        yield
        with suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(broker.shutdown(), loop).result(timeout=2)
    finally:
        loop.call_soon_threadsafe(loop.stop)
