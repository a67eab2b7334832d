from itertools import groupby

import numpy as np
import pytest

from roadwatch.models.pavement.freezing import frost_point_from, hours_until
from roadwatch.models.pavement.routes import route_outlook
from roadwatch.telemetry.events import Hazard, StationStatus, moment
from tests.pavement.roads import EVENING, HOUR, alerts, hours_in, monitor_for, of_type, road, watch


def dip(hours):
    """Freezes after 5 hours, and thaws 5 hours later."""
    return np.interp(hours, [0, 7.5, 10, 12, 18], [4.0, -2.0, 0.0, 7.0, 12.0]).round(1)


def test_a_wet_road_that_freezes_is_one_alert_that_opens_escalates_and_clears():
    out = watch(road(18, dip, surface_state="wet"))
    warning, critical, thawed, eased, cleared = revisions = alerts(out, "icing")
    assert [(a.id, a.revision) for a in revisions] == [(warning.id, n) for n in range(5)]
    assert (thawed.severity, thawed.evidence["present"]) == ("critical", False)
    assert (eased.severity, eased.evidence["present"]) == ("warning", False)
    assert (warning.severity, critical.severity, warning.evidence["mechanism"]) == ("warning", "critical", "wet_road")
    assert hours_in(warning.start) <= 4
    assert critical.evidence["surface_temp"] == 0
    assert 12 <= hours_in(cleared.end) < 14
    outlooks = [status.outlook for status in of_type(out, StationStatus)]
    assert (outlooks[0], outlooks[16], outlooks[30], outlooks[-1]) == ("clear", "icing_expected", "icing", "clear")


def test_the_hazard_is_repeated_while_there_is_ice_and_then_withdrawn():
    *standing, withdrawal = of_type(watch(road(18, dip, surface_state="wet")), Hazard)
    assert all(hazard.expires > hazard.issued for hazard in standing)
    assert set(np.arange(5, 10, 0.25)) <= {hours_in(hazard.issued) for hazard in standing}
    assert withdrawal.expires == withdrawal.issued


def test_ice_that_returns_after_a_thaw_escalates_the_same_alert_again():
    revisions = alerts(watch(road(6, lambda h: (-np.cos(h) - 0.1).round(1), surface_state="wet")), "icing")
    assert [severity for severity, _ in groupby(a.severity for a in revisions)] == ["critical", "warning", "critical"]
    assert len({alert.id for alert in revisions}) == 1


def test_a_cold_dry_road_is_no_alert():
    out = watch(road(6, (-4.0, -6.0), surface_state="dry"))
    assert not alerts(out, "icing")
    assert of_type(out, StationStatus)[-1].outlook == "cold_dry"


def test_a_cold_road_is_not_called_dry_when_nothing_measures_that():
    assert of_type(watch(road(1, (-4.0, -4.2))), StationStatus)[-1].outlook == "unknown"


@pytest.mark.parametrize(
    "weather",
    [
        {"precipitation": lambda h: np.where(h < 2, 3.0, 0)},
        {"surface_state": lambda h: np.where(h < 1, "ice", None)},
    ],
    ids=["snow in a gauge", "a state sensor that dies"],
)
def test_ice_on_a_frozen_road_is_not_called_gone_unless_a_sensor_says_so(weather):
    out = watch(road(10, (-3.0, -6.0), **weather))
    assert {status.outlook for status in of_type(out, StationStatus)} == {"icing", "unknown"}
    revisions = alerts(out, "icing")
    assert {alert.severity for alert in revisions} == {"critical"}
    assert "ice may remain" in revisions[-1].evidence["ended"]


def test_a_road_that_might_be_wet_is_not_clear_when_a_wet_one_would_be_warned_of():
    wet, unseen = (of_type(watch(road(5, dip, surface_state=state)), StationStatus) for state in ("wet", None))
    assert [status.outlook == "clear" for status in unseen] == [status.outlook == "clear" for status in wet]


@pytest.mark.parametrize(
    ("readings", "reason"),
    [
        (road(1, lambda h: np.where(h < 1, 12 + h, -3), air_temp=(4.0, 3.0), surface_state="wet"), "jumps"),
        (road(3, lambda h: 0 * h + 8, air_temp=(8.0, 4.0), dew_point=(0.0, -1.0), surface_state="wet"), "not moved"),
        (road(1, (5.0, 4.8), surface_state="ice"), "reports ice"),
    ],
)
def test_a_warm_reading_that_is_in_doubt_is_not_clear(readings, reason):
    status = of_type(watch(readings), StationStatus)[-1]
    assert status.outlook == "unknown"
    assert reason in status.reason


def test_a_revision_says_when_it_was_made_and_the_last_leads_with_the_end():
    _, critical, *_, cleared = alerts(watch(road(18, dip, surface_state="wet")), "icing")
    assert critical.evidence["as_of"] == moment(EVENING + 5 * HOUR).isoformat()
    assert cleared.message.startswith("a: the risk has passed. Earlier: no sign of ice")


@pytest.mark.parametrize(
    ("mechanism", "weather"),
    [
        ("hoar_frost", {"surface_state": "dry", "air_temp": (0.0, 0.2), "dew_point": (-1.0, -0.8)}),
        ("rain_on_frozen_road", {"surface_state": "dry", "precipitation_type": "rain"}),
        ("rain_on_frozen_road", {"precipitation": 0.5, "air_temp": (2.0, 2.2)}),
        ("snow", {"surface_state": "dry", "precipitation_type": "snow"}),
        ("snow", {"precipitation": 0.5}),
        ("snow", {"surface_state": "slush"}),
        ("ice_reported", {"surface_state": "ice", "precipitation_type": "snow"}),
        ("wet_road", {"surface_state": "moist"}),
    ],
)
def test_the_mechanism_is_named(mechanism, weather):
    (alert,) = alerts(watch(road(1, (-3.0, -3.2), **weather)), "icing")
    assert (alert.evidence["mechanism"], alert.severity) == (mechanism, "critical")


def test_a_measured_freezing_point_decides_for_a_salted_road():
    assert not alerts(watch(road(2, (-2.0, -2.2), surface_state="wet", freezing_point=-9.0)), "icing")
    (alert,) = alerts(watch(road(2, (-2.0, -2.2), surface_state="wet", freezing_point=-1.0)), "icing")
    assert alert.evidence["freezing_point"] == -1


def test_an_old_freezing_point_is_not_trusted():
    readings = road(4, (-2.0, -2.2), surface_state="wet", freezing_point=lambda h: np.where(h == 0, -9, np.nan))
    assert hours_in(alerts(watch(readings), "icing")[0].start) == 2.25


def test_silence_does_not_say_that_the_risk_has_passed():
    out = watch(road(1, (-3.0, -3.2), surface_state="wet"), until=EVENING + 12 * HOUR)
    closed = alerts(out, "icing")[-1]
    assert hours_in(closed.end) > 6
    assert "ice may remain" in closed.message
    assert all(hazard.expires > hazard.issued for hazard in of_type(out, Hazard))


def test_messages_use_the_groups_unit():
    (alert,) = alerts(watch(road(0, -5.0, surface_state="wet"), monitor_for(temperature_unit="F")), "icing")
    assert "23.0 °F" in alert.message


def test_the_frost_point_lies_above_a_freezing_dew_point():
    np.testing.assert_allclose(frost_point_from(np.array([0.0, -10.0, -20.0])), [0, -8.9, -17.9], atol=0.1)


def test_the_time_of_freezing_falls_between_the_hours():
    curves = np.array([[2.05, 1.05, -0.95], [-1, 1, 1], [3, 2, 1]]).T
    np.testing.assert_allclose(hours_until(0, curves), [1.5, 0, np.nan])


def test_a_route_has_the_outlook_of_its_worst_station():
    statuses = {
        outlook: StationStatus(group="roads", station=outlook, time=moment(0), outlook=outlook)
        for outlook in ("clear", "cold_dry", "unknown", "icing_expected", "icing")
    }
    assert route_outlook(statuses, statuses) == ("icing", statuses["icing"])
    assert route_outlook(["clear", "cold_dry"], statuses)[0] == "cold_dry"
    assert route_outlook(["clear", "unknown"], statuses)[0] == "unknown"
    assert route_outlook(["clear", "never heard of"], statuses) == ("unknown", None)
    assert route_outlook(["icing_expected", "never heard of"], statuses)[0] == "icing_expected"
