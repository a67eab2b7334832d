from datetime import datetime

import numpy as np
import pytest

from roadwatch.models.driving.risk_trees.periods import Calendar, SpeedBands
from roadwatch.models.settings import GroupSettings
from roadwatch.telemetry.errors import InputError


def hour(text, **settings):
    return Calendar(GroupSettings(**settings)).hour(datetime.fromisoformat(text).timestamp())


@pytest.mark.parametrize(
    ("time", "period"),
    [
        ("06:59", "night"),
        ("07:00", "morning peak"),
        ("08:59", "morning peak"),
        ("09:00", "daytime"),
        ("17:00", "evening peak"),
        ("19:00", "evening"),
        ("00:00", "night"),
    ],
)
def test_periods_are_local(time, period):
    found = hour(f"2024-02-05T{time}+05:45", timezone="Asia/Kathmandu")
    assert found.period == period
    assert found.start == datetime.fromisoformat(f"2024-02-05T{time[:2]}:00+05:45").timestamp()


def test_the_hour_that_the_clocks_repeat_is_two_hours():
    first, second = (hour(f"2023-10-29T03:30+0{offset}:00", timezone="Europe/Vilnius") for offset in (3, 2))
    assert (first.clock, second.clock, second.start - first.start) == (3, 3, 3600)


@pytest.mark.parametrize(
    ("day", "settings", "kind"),
    [
        ("2024-02-16", {}, "workday"),
        ("2024-02-17", {}, "day off"),
        ("2024-02-16", {"country": "lt"}, "day off"),  # a public holiday
        ("2024-02-16", {"trees": {"days_off": ["2024-02-16"]}}, "day off"),
        ("2024-02-16", {"country": "SA"}, "day off"),  # a Friday
        ("2024-02-18", {"country": "CN"}, "workday"),  # a Sunday worked for the Spring Festival
        ("2024-05-30", {"country": "DE-BY"}, "day off"),
        ("2024-05-30", {"country": "DE-BE"}, "workday"),
    ],
)
def test_workdays_follow_the_local_calendar(day, settings, kind):
    assert hour(f"{day}T12:00Z", **settings).day == kind


def test_an_unknown_country_is_refused():
    with pytest.raises(InputError, match="ISO 3166"):
        Calendar(GroupSettings(country="Atlantis"))


def test_a_speed_band_includes_its_lower_edge():
    bands, speeds = SpeedBands(GroupSettings(trees={"speed_bands": [50, 30]})), [29.9, 30, 50, np.nan]
    expected = ["under 30 km/h", "30-50 km/h", "50 km/h or more", None]
    assert [bands.name(speed) for speed in speeds] == expected
    assert SpeedBands(GroupSettings(speed_unit="mph")).name(49) == "25-31 mph"
