"""Reading a recording and replaying it, as several commands and `roadwatch.testing` do."""

import logging
import math
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, get_args

from roadwatch.models.bundle import Bundle, BundleKind
from roadwatch.models.settings import GroupSettings, ResolvedSettings
from roadwatch.progress import progress
from roadwatch.readers.column_maps import MapSource, map_from
from roadwatch.readers.recordings import read_recording
from roadwatch.readers.weather.table import WeatherTable
from roadwatch.store.bundles import Bundles
from roadwatch.store.group_settings import resolve, with_road_map
from roadwatch.stream.checks import wrong_clocks
from roadwatch.stream.clock import DataClock
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.stream.replay import BATCH_ROWS, Replay, Retrain
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.events import WeatherForecast, moment
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.text import counted
from roadwatch.telemetry.units import DAY_S

log = logging.getLogger(__name__)


class Recording(NamedTuple):
    readings: Readings
    resolved: ResolvedSettings

    def on_road_map(self, data: Path, osm: Path | None = None) -> "Recording":
        """With the network of `osm`, or of the group's own extract, which is kept in the `data` folder."""
        return self._replace(resolved=with_road_map(self.resolved, data, osm))


def load_recording(
    files: Iterable[Path | str],
    settings: GroupSettings,
    map: MapSource | None = None,
    stations: Path | None = None,
    device: str | None = None,
    until: float = math.inf,
    arrival_order: bool = False,
) -> Recording:
    """Logs what it leaves out."""
    resolved = resolve(settings, map, stations)
    readings, report = read_recording(
        files, map_from(resolved.column_map), device, resolved.stations, arrival_order, until
    )
    for line in report.lines():
        log.warning("%s", line)
    return Recording(admitted(readings, until, arrival_order), resolved)


def admitted(readings: Readings, until: float = math.inf, arrival_order: bool = False) -> Readings:
    """Without the rows that the worker would quarantine, or that are not before `until`."""
    kept = readings.time < until
    for rows, reason in wrong_clocks(readings, time.time()):
        log.warning("Skipped %s; for each, %s", counted(int(rows.sum()), "row"), reason)
        kept &= ~rows
    if not kept.any():
        raise InputError(f"the recording has no readings{f' before {moment(until)}' if until < math.inf else ''}")
    readings = readings if kept.all() else readings[kept]
    return _without_strays(readings) if arrival_order else readings


def _without_strays(readings: Readings) -> Readings:
    """The worker's clock follows no row that is dated far ahead of its neighbours, or all others would be late."""
    stamped = DataClock(0.0).stamped(Arrivals.on_time(readings))
    followed = Readings.concat([work.readings for work in stamped if isinstance(work, Arrivals)])
    if strays := len(readings) - len(followed):
        log.warning("Skipped %s dated far ahead of the rows around", counted(strays, "row"))
    return followed


def live_bundles(folder: Path | None, group: str, *, named: bool) -> list[Bundle]:
    """A folder that the user has `named` must hold a bundle, or a typing error would pass unnoticed."""
    bundles = [Bundles(folder).live(kind, group) for kind in get_args(BundleKind)] if folder else []
    if named and not any(bundles):
        raise InputError(f"{folder} has no live bundle for group {group}: run `roadwatch train`, or check --group")
    return [bundle for bundle in bundles if bundle]


def retrainer(settings: GroupSettings) -> Retrain:
    """Each call's readings must begin with those of the call before."""
    history, taken = None, 0

    def retrain(readings: Readings, present: Bundle | None) -> Bundle | None:
        from threadpoolctl import threadpool_limits

        from roadwatch.trainer.pavement import cases, training

        nonlocal history, taken
        history = history if history is not None else cases.CaseHistory()
        history.add(readings[taken:], since=readings.time.max() - training.HISTORY_DAYS * DAY_S)
        taken = len(readings)
        # These fits are too small to gain from more threads, which would only spin.
        with threadpool_limits(1):
            return training.retrain(history, present, settings)

    return retrain


def replayed(
    replay: Replay, recording: Recording, weather: Path | None = None, batch_rows: int = BATCH_ROWS
) -> Iterator[Outputs]:
    forecasts: Iterable[WeatherForecast] = ()
    if weather:
        table, places = WeatherTable(weather), recording.resolved.settings.pavement.places
        table.warn_of_strangers({*recording.readings.device.tolist(), *recording.resolved.stations, *places})
        forecasts = table.forecasts(replay.engine.group)
    with progress("Replaying", len(recording.readings)) as advance:
        for out in replay.run(recording.readings, forecasts, batch_rows):
            advance(sum(map(len, out.readings)))
            yield out
