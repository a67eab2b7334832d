from datetime import date

import numpy as np
import pytest

from roadwatch.app.arguments import Inputs
from roadwatch.app.replay import analyse
from roadwatch.cli.plan_summary import summary_lines
from roadwatch.edge.simulator.network import Network
from roadwatch.edge.simulator.region import DUSK
from roadwatch.models.pavement.night_records import SeasonRecorder
from roadwatch.models.pavement.verification import Treated, verify
from roadwatch.models.settings import GroupSettings
from roadwatch.settings import Settings
from roadwatch.telemetry.readings import Readings
from tests.pavement.nights import HOUR, TWO_PM, night_forecast
from tests.rig import write_recording

DAY = 24 * HOUR


def group(**written):
    plan = {"treat_chance": 0.3, "watch_chance": 0.1} | written.pop("plan", {})
    return GroupSettings.model_validate({"timezone": "Europe/Vilnius", "plan": plan, **written})


def road(night, minimum, state, station="a", hours=24, **columns):
    """3 °C, but for `minimum` from 12 to 16 hours after the decision."""
    ahead = np.arange(0, hours, 0.25)
    surface = np.where((ahead >= 12) & (ahead <= 16), minimum, 3.0)
    times = TWO_PM + night * DAY + ahead * HOUR
    return Readings.of(times, station, surface_temp=surface, surface_state=state, **columns)


def said(night, minimum, chance, station="a", hour=0):
    return night_forecast(station, minimum, chance, issued=TWO_PM + night * DAY + hour * HOUR)


def record(readings, forecasts, settings):
    recorder = SeasonRecorder(settings)
    for part in readings:
        recorder.add_readings(part)
    for forecast in sorted(forecasts, key=lambda forecast: forecast.issued):
        recorder.add_forecast(forecast)
    return recorder.finish()


def season(settings, logged=None):
    """Foreseen; needless; cold and dry; caught in the evening; caught too late; mild."""
    came = [(-1, "wet"), (0.5, "wet"), (-4, "dry"), (-1, "moist"), (-1, "moist"), (2, "wet")]
    afternoon = [(-1.5, 0.9), (-1, 0.5), (-3, 0.02), (0.5, 0.2), (2, 0), (2, 0)]
    forecasts = [said(night, *each) for night, each in enumerate(afternoon)]
    forecasts += [said(3, -1, 0.6, hour=6), said(4, -1, 0.6, hour=11)]
    return verify(record([road(n, *each) for n, each in enumerate(came)], forecasts, settings), settings, logged)


def test_a_season_worked_by_hand():
    result = season(group())
    assert (result.judged, result.icy, result.unjudged, result.last_night) == (6, 3, 0, date(2026, 1, 18))
    assert {each.policy: (each.treated, each.missed, each.needless, each.g_m2) for each in result.outcomes} == {
        "afternoon": (2, 2, 1, 16),
        "updated": (4, 1, 1, 32),
        "forecast_rule": (4, 1, 2, 8 + 8 + 10 + 8),
        "measured_rule": (5, 0, 2, 8 + 8 + 10 + 8 + 8),
    }
    assert [(miss.night.day, miss.proposed, miss.caught_later) for miss in result.misses] == [
        (17, "none", False),
        (16, "watch", True),
    ]
    minimum, *_, brier = result.scores
    assert (minimum.value, minimum.baseline, minimum.cases) == pytest.approx((7 / 5, 12 / 5, 5))
    assert (brier.value, brier.baseline) == pytest.approx(((0.01 + 0.25 + 0.0004 + 0.64 + 1) / 6, 0.25))
    text = "\n".join(summary_lines(result))
    assert "g/m² on the average route" in text and "falls below +1 °C" in text and "as last night" in text


def test_salt_is_in_tonnes_where_every_route_has_a_length_and_the_log_is_judged_too():
    settings = group(routes={"north": ["a", "absent"]}, plan={"routes": {"north": {"length_km": 50}}})
    late, timely = Treated(None, TWO_PM + 13 * HOUR), Treated(10, TWO_PM + 3 * DAY)
    result = season(settings, {(date(2026, 1, 13), "north"): late, (date(2026, 1, 16), "north"): timely})
    afternoon, *_, logged = result.outcomes
    assert afternoon.tonnes == 5.6
    assert (logged.treated, logged.missed, logged.tonnes, logged.without_rate) == (2, 2, 3.5, 1)


def test_a_night_is_never_counted_as_a_success_for_want_of_data():
    readings = [road(0, -1, "wet", "short", hours=10), road(0, -1, "wet", "faulty", flags="surface_temp:stuck")]
    readings += [road(0, -1, "wet", "unforecast"), road(0, -1, None, "stateless")]
    forecasts = [said(0, 2, 0, name) for name in ("short", "faulty", "silent", "stateless")]
    result = verify(record(readings, forecasts, group()), group())
    assert (result.judged, result.unjudged, result.outcomes[0].missed) == (1, 4, 1)


def test_a_zone_that_is_half_an_hour_off_still_has_a_forecast_to_judge():
    settings = group(timezone="Asia/Kolkata")  # its 14:00 is 08:30 UTC
    readings = road(-4 / 24, -1, "wet")
    assert verify(record([readings], [said(0, -1, 0.9, hour=-4)], settings), settings).judged == 1


def test_a_recording_with_no_station_has_no_summary():
    assert list(summary_lines(verify(record([Readings.of([0], "van", speed=1)], [], group()), group()))) == []


def test_a_replay_ends_with_the_season_of_a_simulated_network(tmp_path):
    file = write_recording(tmp_path / "roads.jsonl", Network(2, start=DUSK - 2 * DAY).observe(DUSK + 22 * HOUR))
    season = analyse(Settings(data=tmp_path), Inputs([file]), None, None, needs_bundle=False).season
    hindsight = next(each for each in season.outcomes if each.policy == "measured_rule")
    assert (season.routes, season.judged, season.icy, hindsight.missed, hindsight.tonnes) == (2, 4, 2, 0, None)
