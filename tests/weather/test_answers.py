import json
from datetime import datetime

import pytest

from roadwatch.readers.weather.met_norway import read_met_norway
from roadwatch.readers.weather.open_meteo import read_open_meteo
from roadwatch.telemetry.errors import InputError
from tests.weather.stand_in import NOW, open_meteo


def forecast(read, answer):
    return read(answer if isinstance(answer, bytes) else json.dumps(answer).encode()).as_forecast("g", "s", NOW)


def at(found, time):
    row = found.time.index(datetime.fromisoformat(time).timestamp())
    names = ("air_temp", "dew_point", "wind_speed", "cloud_cover", "precipitation", "precipitation_type")
    return [values[row] if (values := getattr(found, name)) else None for name in names]


def test_open_meteos_sums_move_to_the_start_of_their_hour():
    found = forecast(read_open_meteo, open_meteo(1, precipitation=[9, 0, 2], weather_code=[65, 3, 61]))
    assert (found.precipitation, found.precipitation_type) == ([0, 2, None], ["none", "rain", None])


@pytest.mark.parametrize(
    ("water_mm", "snow_cm", "code", "kind"),
    [
        (1, 0.7, 3, "snow"),
        (1, 0.35, 61, "sleet"),
        (1, 0, 3, "rain"),
        (0, 0, 56, "freezing_rain"),
        (1, 0.2, 67, "freezing_rain"),
        (1, None, 73, "snow"),
        (1, None, None, "unspecified"),
        (0, 0, 48, "fog"),
        (None, None, None, None),
    ],
)
def test_the_kind_of_precipitation(water_mm, snow_cm, code, kind):
    answer = open_meteo(0, precipitation=[0, water_mm], snowfall=[0, snow_cm], weather_code=[0, code])
    assert forecast(read_open_meteo, answer).precipitation_type[0] == kind


def test_an_impossible_value_is_blanked_and_an_unknown_unit_refused():
    answer = open_meteo(0, cloud_cover=[101, 50], wind_speed_10m=[36, -1])
    found = forecast(read_open_meteo, answer)
    assert (found.cloud_cover, found.wind_speed) == ([None, 50], [10, None])
    with pytest.raises(InputError, match="unknown unit 'bft'"):
        forecast(read_open_meteo, answer | {"hourly_units": {"wind_speed_10m": "bft"}})


def test_met_norways_six_hour_sum_becomes_a_rate():
    later = {"summary": {"symbol_code": "lightssleetshowersandthunder_day"}, "details": {"precipitation_amount": 3}}
    data = {"instant": {"details": {"air_temperature": 1, "dew_point_temperature": -2}}, "next_6_hours": later}
    found = forecast(read_met_norway, {"properties": {"timeseries": [{"time": "2027-01-01T00:00:00Z", "data": data}]}})
    assert at(found, "2027-01-01T00:00Z") == [1, -2, None, None, 0.5, "sleet"]


def test_real_answers(shared_data):
    def real(read, name):
        return forecast(read, (shared_data / "feeds" / f"{name}.json").read_bytes())

    oslo = real(read_met_norway, "met_norway_oslo")
    assert at(oslo, "2026-02-06T21:00Z") == [-5.8, pytest.approx(-11.05, abs=0.05), 6, 100, 0.5, "snow"]
    assert at(real(read_open_meteo, "open_meteo_belgium"), "2023-07-28T22:00Z") == [17.3, 14.3, 4.944, 30, 0, "none"]
    toronto = real(read_open_meteo, "open_meteo_toronto")
    assert at(toronto, "2026-03-04T05:00Z") == [0, None, 1.788, None, 0, "none"]
    inches = json.loads((shared_data / "feeds" / "open_meteo_toronto.json").read_bytes())["hourly"]["precipitation"]
    assert max(inches) > 0 and toronto.precipitation[:-1] == pytest.approx([25.4 * n for n in inches[1:]], abs=0.001)
