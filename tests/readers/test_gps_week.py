from datetime import UTC, datetime
from math import nan

import pytest

from roadwatch.telemetry.gps_week import ROLLOVER_S, undo_rollover
from roadwatch.telemetry.units import DAY_S


def year(number):
    return datetime(number, 6, 1, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("time", "now", "previous", "rollovers"),
    [
        (year(2006), year(2026), nan, 1),
        (year(1985), year(2026), nan, 2),
        (year(2008), year(2026), nan, 0),  # it would land in the future
        (year(2006), year(2006), nan, 0),  # a true recording, replayed on its own clock
        (year(2012), year(2040), nan, 0),
        (year(2040) - ROLLOVER_S, year(2040), nan, 1),
        (year(2040) - ROLLOVER_S, nan, year(2040) - 29 * DAY_S, 1),
        (year(2040) - ROLLOVER_S, nan, year(2040) - 31 * DAY_S, 0),
        (0.0, year(2026), year(2026), 0),
    ],
)
def test_a_time_moves_only_by_the_rollovers_that_a_reference_shows(time, now, previous, rollovers):
    assert undo_rollover(time, now, previous, from_receiver=True) == time + rollovers * ROLLOVER_S


def test_an_old_recording_that_is_sent_today_keeps_its_dates():
    assert undo_rollover(year(2005), year(2026), year(2005) - 1) == year(2005)
