"""Everything that can change a group's state. The journal keeps these, and replays them after a crash."""

from typing import Any

from msgspec import Struct

from roadwatch.models.bundle import BundleKind
from roadwatch.models.settings import ResolvedSettings
from roadwatch.store.packing import pack, typed, unpack
from roadwatch.stream.monitor import Arrivals
from roadwatch.telemetry.events import Alert, Hazard, WeatherForecast
from roadwatch.telemetry.readings import Readings


class Tick(Struct, tag="tick"):
    """The group's clock has reached `now`. The other inputs, apart from readings, also carry that time."""

    now: float


class Notice(Tick, tag="told"):
    notice: Hazard | WeatherForecast | Alert


class NewSettings(Tick, tag="settings"):
    resolved: ResolvedSettings


class BundleSwap(Tick, tag="swap"):
    kind: BundleKind
    bundle: str | None


class Finished(Tick, tag="finished"):
    """These devices' recording has ended."""

    devices: list[str]


class Forget(Tick, tag="forget"):
    """These devices are junk, or gone for good. One that is heard again starts afresh."""

    devices: list[str]


_AnyTick: Any = Tick | Notice | NewSettings | BundleSwap | Finished | Forget
Input = Arrivals | Tick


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
    item: Input = typed(state, _AnyTick)
    return item
