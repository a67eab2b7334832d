import pytest

from roadwatch.models.pavement.settings import WeatherSettings
from roadwatch.readers.weather.table import WeatherTable
from roadwatch.stream.weather.from_file import FromFile
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.ids import device_id
from tests.pavement.roads import EVENING, HOUR

FILE = """station,issued,time,air_temp,cloud_cover,dew_point,wind_speed,precipitation,precipitation_type
a,2026-01-13T18:00Z,2026-01-13T19:00Z,-2,,,,,
a,2026-01-13T12:00Z,2026-01-13T17:00Z,,20,-1,3,0,none
a,2026-01-13T12:00Z,2026-01-13T16:00Z,1.5,80,0.5,4,0.4,Freezing rain
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "weather.csv").write_text(FILE)
    return tmp_path / "weather.csv"


def test_rows_in_any_order_become_forecasts_in_order_of_issue(file):
    file.write_text(FILE + FILE.splitlines()[3])
    early, late = WeatherTable(file).forecasts()
    assert (early.time, early.air_temp, early.cloud_cover) == ([EVENING, EVENING + HOUR], [1.5, None], [80, 20])
    assert (early.dew_point, early.wind_speed, early.precipitation) == ([0.5, -1], [4, 3], [0.4, 0])
    assert (early.precipitation_type, late.precipitation_type) == (["freezing_rain", "none"], [None])


def test_ids_match_the_readings_and_what_goes_unused_is_named(file, caplog):
    file.write_text("station,issued,time,air_temp,humidity,rain\nA 1,2026-01-13T12:00Z,2026-01-13T16:00Z,2,100,1")
    table = WeatherTable(file)
    table.warn_of_strangers(["b"])
    assert (table.stations, table.forecast(0).dew_point) == ([device_id("A 1")], [2])
    assert "columns not read: 'rain'" in caplog.text and "unknown stations: 1" in caplog.text


def test_a_worker_gets_each_forecast_at_its_issue_and_follows_the_file(file, caplog):
    clock = iter(range(0, 10_000, 10))
    source = FromFile("g", WeatherSettings(file=file), file, lambda: next(clock))

    def poll(now):
        return [forecast.air_temp[0] for forecast in source.poll(["a"], now)]

    assert (poll(EVENING), poll(EVENING)) == ([1.5], [])
    file.write_text(FILE[:-30])
    assert poll(EVENING + 2 * HOUR) == [-2] and "goes on without" in caplog.text
    file.write_text(FILE.replace(",-2,", ",-3,"))
    assert poll(EVENING + 2 * HOUR) == [-3]


@pytest.mark.parametrize(
    ("good", "bad", "complaint"),
    [
        ("1.5", "274.6", "line 4.*air_temp"),
        ("T19:00Z", "T19:00", "line 2"),
        ("issued", "made", "'issued'"),
        ("none", "locusts", "line 3.*precipitation_type"),
        ("T17:00Z", "T16:00Z", "line 4: line 3 has another air_temp"),
        ("\na,", "\n,", "line 2"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(file, good, bad, complaint):
    file.write_text(FILE.replace(good, bad))
    with pytest.raises(InputError, match=complaint):
        WeatherTable(file)
