"""A broker inside the process, for one machine. It has no access control, so it listens on loopback only."""

import asyncio
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from amqtt.broker import Broker
from amqtt.errors import BrokerError

from roadwatch.telemetry.errors import RoadwatchError


@contextmanager
def embedded_broker(port: int) -> Iterator[None]:
    for chatty in ("amqtt", "transitions", "asyncio"):
        logging.getLogger(chatty).setLevel(logging.CRITICAL)
    config = {
        "listeners": {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }

    async def start() -> Broker:
        broker = Broker(config)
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
