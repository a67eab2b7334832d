"""Readings that come late, in bunches, or with wrong dates. The data is simulated."""

import time

import numpy as np
import pytest

from roadwatch.app.import_history import import_history
from roadwatch.models.pavement.sun import sun_height
from roadwatch.models.settings import ResolvedSettings
from roadwatch.settings import settings_from
from roadwatch.store.journal import JOURNAL_FILE, Journal
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.stream.recovery import StateLog
from roadwatch.telemetry.events import Forecast, StationStatus
from roadwatch.telemetry.readings import Readings
from tests.pavement.roads import (
    DAY,
    EVENING,
    HOUR,
    alerts,
    delivered,
    flags,
    hours_in,
    of_type,
    outlooks,
    road,
    together,
    watch,
)


def uploaded(readings, every, late):
    return np.ceil(readings.time / (every * 60)) * every * 60 + late * 60


RHYTHMS = pytest.mark.parametrize(("every", "late"), [(10, 80), (60, 50), (30, 150), (60, 100)])


@RHYTHMS
def test_late_readings_are_forecast_and_warned_from_and_never_silent(every, late):
    readings = road(12, lambda h: np.interp(h, [0, 4, 12], [9, 8, -2]).round(2), minutes=10, surface_state="wet")
    out = delivered(readings, uploaded(readings, every, late))
    shown = list(outlooks(out).values())
    assert (shown[0], shown[-1], "unknown" in shown) == ("clear", "icing", False)
    assert not alerts(out, "device_silent") + alerts(out, "sensor_fault")
    assert set(range(3, 13)) <= {hours_in(forecast.issued) for forecast in of_type(out, Forecast)}
    status, (warning, *_) = of_type(out, StationStatus)[-1], alerts(out, "icing")
    assert (status.time - status.last_reading).total_seconds() >= late * 60
    assert warning.severity == "warning"
    assert warning.evidence["measured_at"] < warning.evidence["as_of"]


@RHYTHMS
def test_a_late_station_is_silent_once_it_is_overdue(every, late):
    readings = road(6, (9.0, 8.0), minutes=10)
    arrival = uploaded(readings, every, late)
    (silent,) = alerts(delivered(readings, arrival, until=arrival[-1] + 5 * HOUR), "device_silent")
    assert HOUR < silent.start.timestamp() - arrival[-1] <= 2 * HOUR


def test_a_slow_rhythm_is_learned_and_an_outage_is_not():
    assert len({a.id for a in alerts(watch(road(24, (12.0, 8.0), minutes=180)), "device_silent")}) == 1
    parts = (road(3, (9.0, 8.0), start=EVENING + hours * HOUR) for hours in (0, 7))
    out = watch(together(*parts), until=EVENING + 13 * HOUR)
    assert [hours_in(a.start) for a in alerts(out, "device_silent") if not a.end] == [4.75, 11.75]


def test_a_late_readings_forecast_counts_from_now():
    def surface(hours):
        return (5 + 25 * np.maximum(sun_height(EVENING + HOUR * (hours - 1), 40.0, 24.0), 0) + hours / 50).round(2)

    readings = road(60, surface, minutes=30, lat=40.0)
    punctual = of_type(watch(readings), Forecast)[-1]
    forecasts = of_type(delivered(readings, readings.time + 2 * HOUR), Forecast)
    (late,) = (forecast for forecast in forecasts if hours_in(forecast.issued) == 62)
    np.testing.assert_allclose(late.surface_temp[:12], punctual.surface_temp[2:14], atol=1)


def test_an_old_backlog_raises_no_alert():
    backlog = road(2, (-3.0, -4.0), surface_state="ice")
    assert not alerts(delivered(backlog, backlog.time * 0 + EVENING + 9 * HOUR), "icing")


@pytest.mark.parametrize("position", [0, 4])
@pytest.mark.parametrize("error", [-DAY, -44 * 365 * DAY])
def test_one_wrongly_dated_reading_changes_nothing_later(position, error):
    readings = road(5, lambda h: np.where(h == 3, -9, 9 - h / 5), surface_state="wet", air_temp=(9.5, 8.0))
    stray = road(0, -5.0, start=readings.time[position] + error, surface_state="ice")
    out = delivered(Readings.concat([stray, readings]), np.append(readings.time[position], readings.time))
    assert outlooks(out) == outlooks(watch(readings))
    assert flags(out)[13].startswith("surface_temp:step")
    assert not alerts(out, "icing")


@pytest.mark.parametrize("gap", [3 * HOUR, 40 * DAY])
def test_after_an_import_a_station_is_silent_only_once_it_could_have_reported(tmp_path, gap):
    now = time.time()
    rows = (f"{now - gap - 900 * n:.0f},{station},{9 + n / 10}" for n in range(8) for station in "ab")
    (history := tmp_path / "history.csv").write_text("\n".join(["time,device,surface_temp", *rows]))
    settings = settings_from({"data": str(tmp_path / "data")})
    import_history(settings, "roads", [history], None, None, None)
    engine = StateLog("roads", Journal(settings.data / JOURNAL_FILE)).recover(ResolvedSettings, lambda *_: None)
    out = Outputs()
    engine.apply(Arrivals.on_time(road(3, (9.0, 8.0), start=now + 3 * HOUR)), out)
    (silent,) = alerts(out, "device_silent")
    assert (silent.device, silent.start.timestamp() > now + 4.5 * HOUR) == ("b", True)
    called_silent = [status.time for status in of_type(out, StationStatus) if "silent" in status.reason]
    assert min(called_silent) == silent.start
