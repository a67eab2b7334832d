"""Everything that can change a group's state. The journal keeps these, and replays them after a crash."""

from typing import Any

import msgspec
from msgspec import Struct

from roadwatch.models.bundle import BundleKind
from roadwatch.store.packing import pack, unpack
from roadwatch.stream.monitor import Arrivals
from roadwatch.telemetry.events import Alert, Hazard, WeatherForecast
from roadwatch.telemetry.readings import Readings


class Tick(Struct, tag="tick"):
    now: float


class Notice(Tick, tag="told"):
    notice: Hazard | WeatherForecast | Alert


class Swap(Tick, tag="swap"):
    kind: BundleKind
    bundle: str | None


class Finished(Tick, tag="finished"):
    devices: list[str]


Input = Arrivals | Tick | Notice | Swap | Finished


def readings_state(readings: Readings) -> list[Any]:
    return [readings.time, readings.device, readings.columns]


def pack_input(item: Input) -> bytes:
    if isinstance(item, Arrivals):
        return pack([readings_state(item.readings), item.now, item.lane, item.detected])
    return pack(item)


def unpack_input(data: bytes) -> Input:
    state = unpack(data)
    if isinstance(state, list):
        return Arrivals(Readings(*state[0]), *state[1:])
    item: Input = msgspec.convert(state, Tick | Notice | Swap | Finished)
    return item
