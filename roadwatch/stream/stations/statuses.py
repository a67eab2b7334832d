"""Each station's status: the outlook and the latest values of its worst pavement sensor."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roadwatch.models.pavement.curves import Curves
from roadwatch.models.pavement.freezing import chance_below, hours_until
from roadwatch.models.pavement.icing import Assessment
from roadwatch.models.pavement.mechanisms import NONE
from roadwatch.models.pavement.routes import OUTLOOKS_WORST_FIRST
from roadwatch.stream.stations.context import Context
from roadwatch.stream.stations.forecast_events import minute_after
from roadwatch.telemetry.events import NIGHT_HOURS, Outlook, SensorStatus, StationStatus, moment
from roadwatch.telemetry.fields import SURFACE_STATES
from roadwatch.telemetry.readings import Mask

_moment = lru_cache(1024)(moment)  # many stations share their times


def statuses(
    context: Context, ice: Assessment, curves: Curves, outlooks: list[tuple[Outlook, str]], in_use: Mask
) -> list[StationStatus]:
    network, slots = context.network, context.network.slots
    surface, width, estimated = curves.surface, curves.width, curves.estimated
    night = slice(1, NIGHT_HOURS + 1)
    hours = hours_until(0, surface[: NIGHT_HOURS + 1])
    p_freeze, p_icing = chance_below(0, surface[night], width[night])[-1], ice.chance.copy()
    # The chance that warnings go by leaves out water that no sensor could have seen, and would pass for a low risk.
    may_hide_water = ice.may_freeze & ~ice.knows_state & ~ice.wet & (ice.expected == NONE)
    p_freeze[hours == 0], p_icing[(ice.present != NONE) | np.isnan(surface[0]) | may_hide_water] = 1, np.nan
    of_sensor = surface[0], network.now("grip"), ice.freezing_point
    figures = _rows(*of_sensor, network.now("air_temp"), network.now("dew_point"), p_freeze, p_icing)
    states = [None if math.isnan(code) else SURFACE_STATES[int(code)] for code in network.now("surface_state").tolist()]
    heard, is_estimated, freezes_in = network.state.heard.tolist(), estimated.tolist(), hours.tolist()
    time = _moment(network.time)

    def badness(slot: int) -> tuple[int, float, float]:
        return OUTLOOKS_WORST_FIRST.index(outlooks[slot][0]), -ice.chance[slot], np.nan_to_num(surface[0, slot], nan=99)

    def sensor_status(slot: int) -> SensorStatus:
        sensor = SensorStatus(sensor=slots.sensors[slot], outlook=outlooks[slot][0], reason=outlooks[slot][1])
        sensor.surface_temp, sensor.grip, sensor.freezing_point = figures[slot][:3]
        sensor.last_reading, sensor.surface_state = _moment(heard[slot]), states[slot]
        return sensor

    result = []
    for station in {**slots.of_station, **network.listed}:
        status = StationStatus(group=context.group, station=station, time=time, outlook="unknown")
        status.name, (status.lat, status.lon) = context.name(station), context.place(station)
        result.append(status)
        own = slots.of_station.get(station, [])
        if len(own) > 1:
            own = sorted((slot for slot in own if in_use[slot] and heard[slot] > -math.inf), key=badness)
            status.sensors = [sensor_status(slot) for slot in own] if len(own) > 1 else []
        if not own or heard[slot := own[0]] == -math.inf:
            status.reason = "no reading yet"
            continue
        status.outlook, status.reason = outlooks[slot]
        status.surface_temp, status.grip, status.freezing_point = figures[slot][:3]
        status.air_temp, status.dew_point, status.p_freeze, status.p_icing = figures[slot][3:]
        status.last_reading, status.first_freeze = _moment(heard[slot]), minute_after(network.time, freezes_in[slot])
        status.estimated, status.surface_state = is_estimated[slot], states[slot]
    return result


def _rows(*columns: NDArray[Any]) -> list[list[float | None]]:
    """To two places, with None for NaN."""
    table = np.array(columns, float).T.round(2)
    cells = table.astype(object)
    cells[np.isnan(table)] = None
    return list(cells.tolist())
