import subprocess
import sys

import pytest
from msgspec.structs import replace

from roadwatch import testing
from roadwatch.models.pavement.alert_texts import message_of
from roadwatch.models.settings import GroupSettings
from roadwatch.telemetry.events import Alert, moment
from tests.pavement.roads import EVENING, HOUR, road, together

# As the first release wrote it.
EXPECTED = {
    "mechanism": "wet_road",
    "present": False,
    "estimated": False,
    "surface_temp": 2.0,
    "p_icing": 0.63,
    "first_freeze": "2026-01-13T17:43:00+00:00",
    "as_of": "2026-01-13T16:00:00+00:00",
}


def alert_with(evidence, kind="icing", **changes):
    return replace(Alert.new("roads", "a", kind, "warning", moment(EVENING)), evidence=evidence, **changes)


def test_figures_carry_their_time_in_the_groups_present_unit_and_zone():
    settings = GroupSettings(temperature_unit="F", timezone="America/Chicago")
    assert message_of(alert_with(EXPECTED), "Bridge", settings) == (
        "Bridge: the wet road may freeze. At 10:00 CST on 13 Jan the surface was 35.6 °F. "
        "The forecast of 10:00 CST gave ice a 63% chance within 3 h, with freezing at about 11:43 CST."
    )


@pytest.mark.parametrize(
    ("kind", "evidence", "earlier"),
    [
        ("icing", {"mechanism": "ice_reported", "present": True}, "the sensor reported ice."),
        ("sensor_fault", {"sensor": "air_temp", "check": "stuck"}, "the air temperature was stuck."),
        ("device_silent", {"last_reading": EXPECTED["as_of"]}, "no reading after 16:00 UTC on 13 Jan."),
    ],
)
def test_an_alert_that_has_ended_is_in_the_past_tense(kind, evidence, earlier):
    alert = alert_with({**evidence, "ended": "It is over."}, kind, end=moment(EVENING + HOUR))
    assert message_of(alert, "{is}", GroupSettings()) == f"{{is}}: it is over. Earlier: {earlier}"


@pytest.mark.parametrize(
    ("kind", "evidence"),
    [("speeding", {}), ("icing", {}), ("icing", {**EXPECTED, "surface_temp": "cold"}), ("device_silent", {"last": 1})],
)
def test_an_alert_from_elsewhere_keeps_its_message(kind, evidence):
    assert message_of(alert_with(evidence, kind, message="As sent"), "a", GroupSettings()) == "As sent"


def test_the_texts_load_no_model_library():
    code = "import sys, roadwatch.models.pavement.alert_texts; print({'numba', 'xgboost'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_replay_gives_each_stations_outlook_at_each_step():
    result = testing.replay(together(road(0.5, (9.0, 8.8)), road(0.5, (-3.0, -3.2), "b", surface_state="ice")))
    shown = [(status.time.minute, status.station, status.outlook) for status in result.statuses]
    assert shown == [(minute, *station) for minute in (0, 15, 30) for station in (("a", "clear"), ("b", "icing"))]
