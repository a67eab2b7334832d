"""Everything that can change a group's state. The journal keeps these, and replays them after a crash."""

from typing import Any, NamedTuple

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


class Rewind(Tick, tag="rewind"):
    """The clock was wrong, and has gone back to `now`."""


class AwaitBacklog(Tick, tag="await"):
    """After downtime the stations take no step for a while, so that the missed steps have their readings and no
    station is taken for silent."""

    until: float


class StoreOnly(NamedTuple):
    """Readings that would mislead an engine."""

    readings: Readings


class AnalyseOnly(NamedTuple):
    """Readings that are stored in another form."""

    arrivals: Arrivals


_AnyTick: Any = Tick | Notice | NewSettings | BundleSwap | Finished | Forget | Rewind | AwaitBacklog
Input = Arrivals | Tick
Work = Input | StoreOnly | AnalyseOnly  # what a group is given to do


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
