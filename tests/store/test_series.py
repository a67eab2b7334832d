"""One contract, for the embedded store and for InfluxDB."""

from contextlib import closing

import msgspec
import pytest

from roadwatch.store.series import open_series
from roadwatch.store.series.line_protocol import record_lines
from roadwatch.store.settings import StoreSettings
from roadwatch.telemetry.events import Alert, Forecast, Trip, moment
from roadwatch.telemetry.readings import Readings
from tests.servers import influx_server

T = 1_700_002_800.0
AWKWARD = 'O\'Neil, "J" = x\\'


@pytest.fixture(scope="module")
def influx(tmp_path_factory):
    with influx_server(tmp_path_factory.mktemp("influx")) as server:
        yield server


@pytest.fixture(params=["embedded", "influx"])
def series(request, tmp_path):
    url = request.getfixturevalue("influx").url if request.param == "influx" else None
    with closing(open_series(StoreSettings(influx=url, database=tmp_path.name), tmp_path)) as series:
        yield series


def rows(series, *query):
    return sorted(
        (row for chunk in series.readings(*query) for row in chunk.rows()), key=lambda row: str(sorted(row.items()))
    )


def alert(**fields):
    return Alert(
        **{"id": "a", "group": "g", "kind": "speeding", "severity": "info", "device": "v", "start": moment(T)} | fields
    )


def test_an_empty_store_gives_nothing(series):
    assert (series.groups(), rows(series, "g"), list(series.alerts("g")), series.newest("g")) == ([], [], [], None)


def test_readings_come_back_whole_and_writing_again_changes_nothing(series):
    readings = Readings.of(
        [T, T + 0.003, T],
        ["v", "v", "w"],
        speed=[1e-7, None, 50],
        lat=54.123456789,
        driver=[AWKWARD, None, "é"],
        lon=[-0.000001, 0.5, -179.999999],
        rpm=[0, 900, None],
        area=AWKWARD,
    )
    for _ in range(2):
        assert series.write("g", readings) == []
    assert rows(series, "g") == sorted(readings.rows(), key=lambda row: str(sorted(row.items())))
    assert [row["device"] for row in rows(series, "g", "v", T, T + 0.001)] == ["v"]
    assert rows(series, "g", "v' OR 'a'='a") == rows(series, "other") == []
    assert (series.groups(), series.newest("g")) == (["g"], T + 0.003)


def test_collision_alerts_in_one_second_are_all_kept(series):
    series.write("g", Readings.of([T] * 3, "bus", adas_alert=["FCW", "P CW", None], speed=[30, None, 30]))
    assert {row.get("adas_alert") for row in rows(series, "g")} == {"FCW", "P CW", None}


def test_each_pavement_sensor_of_a_station_has_its_own_reading(series):
    series.write("g", Readings.of([T - 600], "s", surface_temp=3))
    readings = Readings.of([T] * 3, "s", sensor=["deck", AWKWARD, None], surface_temp=[-1, 2, None], air_temp=1)
    for _ in range(2):
        series.write("g", readings)
    found = {(row["time"], row.get("sensor"), row.get("surface_temp")) for row in rows(series, "g")}
    assert found == {(T - 600, None, 3), (T, "deck", -1), (T, AWKWARD, 2), (T, None, None)}
    assert [time for chunk in series.readings("g", "s") for time in chunk.time] == [T - 600, T, T, T]
    assert not any("adas_alert" in row for row in rows(series, "g"))


def test_an_alert_is_stored_once_in_its_last_revision(series):
    last = alert(revision=1, end=moment(T + 9), driver="d1", message=AWKWARD + "\nline", evidence={"peak": 1.5})
    other = alert(id="b", kind="adas_alert", detail="F,CW")
    series.write("g", Readings.concat([]), [alert(), last, other])
    assert sorted(series.alerts("g"), key=lambda found: found.id) == [last, other]


def test_forecasts_and_trips_come_back_whole(series):
    values = [float(lead) for lead in range(24)]
    forecast = Forecast(
        group="g",
        station="s",
        issued=moment(T),
        surface_temp=values,
        low=values,
        high=values,
        p_freeze=values,
        minimum=0,
    )
    later = msgspec.structs.replace(forecast, issued=moment(T + 3600), p_ice=values)
    assert [",p_ice=2.0 " in list(record_lines(each))[2] for each in (forecast, later)] == [False, True]
    trip = Trip(
        group="g",
        id="t",
        device="v",
        driver=None,
        start=moment(T),
        end=None,
        revision=0,
        distance_km=1.5,
        driving_s=60.0,
        max_speed=50.0,
        measured_km={"speeding": 1.5},
        route=[(54.0, 25.0)],
    )
    assert series.write("g", Readings.concat([]), [forecast, later, trip]) == []
    assert list(series.forecasts("g", "s", T, T + 3600)) == [forecast]
    assert list(series.trips("g")) == [trip]


def test_erasing_and_pruning_delete_only_what_they_name(series):
    readings = Readings.of([T, T + 1, T + 2], "v", driver=["d1", "d2", "d2"], speed=1)
    for group in ("g", "h"):
        series.write(group, readings, [alert(group=group, driver="d1")])
    series.erase("g", "d1", T + 100)
    assert (len(rows(series, "g")), list(series.alerts("g"))) == (2, [])
    series.prune("g", T + 2)
    assert [row["time"] for row in rows(series, "g")] == [T + 2]
    assert (len(rows(series, "h")), len(list(series.alerts("h")))) == (3, 1)
