"""What ordinary mishaps do to a plan that has been decided."""

from datetime import date

import pytest

from roadwatch.console.display import Display
from roadwatch.console.plan.decisions import record_treatment
from roadwatch.console.plan.log import open_warnings
from roadwatch.console.plan.review import review_plans
from roadwatch.console.plan.season import NightKeeper, verification
from roadwatch.console.plan.tonight import tonight
from roadwatch.console.plan.wording import salt_text
from roadwatch.models.pavement.treatment import Dose
from roadwatch.telemetry.events import moment
from tests.console.scene import DAY, HOUR, status
from tests.console.test_plan import SAFE, TWO_PM, choose, log, route, store_night, weather
from tests.pavement.nights import night_forecast

NOON = TWO_PM - 2 * HOUR
SALT = Dose("dry salt", 20)
CREW = {"send": ["plan"]}


def spread(scene, name, dose=None, done=None, hours=4):
    record_treatment(scene.console, scene.group("roads"), name, hours, "ann", "", dose, done and moment(done))


def warnings(scene):
    review_plans(scene.console)
    return [entry.note for entry in open_warnings(scene.console, scene.group("roads"))]


def test_an_order_to_start_at_once_at_1159_reaches_its_crew_and_stands_while_they_are_out(notifying):
    scene, sent_by = notifying(crew=CREW)
    weather(scene, NOON - 60)
    choose(scene, "South", action="treat", dose=SALT)
    weather(scene, NOON + 60)
    assert ["South: Treat: 20" in message["text"] for message in sent_by(60)] == [True]
    assert not route(scene, "South").awaits_decision
    weather(scene, NOON + 3 * HOUR)
    assert route(scene, "South").awaits_decision, "it is no plan for the night that follows"


def test_no_action_in_the_morning_does_not_pass_for_the_coming_night(notifying):
    scene, sent_by = notifying(crew=CREW)
    weather(scene, NOON - HOUR)
    assert route(scene, "North").proposal.action == "none", "its frost comes in the evening"
    assert "only until 14:00" in route(scene, "North").reason
    choose(scene, "North")
    (message,) = sent_by(60)
    assert message["title"] == "roads: plan until noon: no action 1" and "coming night" in message["text"]
    with scene:
        assert "The plan for the coming night opens at 12:00" in scene.client().get("/tonight").text


def test_a_crew_can_tell_a_new_order_from_one_that_is_kept_changed_or_cancelled(notifying):
    scene, sent_by = notifying(crew=CREW)
    weather(scene, rises_at=0)
    first = choose(scene, "North")[0]
    assert "earlier order" not in sent_by(60)[0]["text"]
    weather(scene, TWO_PM + HOUR, rises_at=0)
    assert choose(scene, "North")[0].start == first.start
    assert "not a second treatment" in sent_by(120)[0]["text"]
    choose(scene, "North", dose=SALT)
    assert "replaces the earlier order" in sent_by(180)[0]["text"]
    choose(scene, "North", action="none")
    assert "cancels the earlier order" in sent_by(240)[0]["text"]
    choose(scene, "North", action="watch")
    assert "earlier order" not in sent_by(300)[0]["text"]


def test_a_stand_down_wakes_the_crew_even_if_it_is_reworded_before_it_leaves(notifying):
    scene, sent_by = notifying(crew=CREW | {"quiet_hours": ["09:00", "18:00"]})
    weather(scene)
    choose(scene, "North")
    sent_by(60)
    choose(scene, "North", action="none")
    choose(scene, "North", action="watch")
    assert ["cancels the earlier order" in message["text"] for message in sent_by(120)] == [True]


def test_a_treatment_that_is_taken_back_leaves_the_order_standing_and_watched(scene):
    weather(scene, valley={})
    choose(scene, "South")
    spread(scene, "South")
    spread(scene, "South", hours=0)
    assert (route(scene, "South").treatment, route(scene, "South").standing_decision.action) == (None, "treat")
    weather(scene, TWO_PM + HOUR, {}, {"outlook": "icing"})
    assert "Ice has formed" in warnings(scene)[0]


def test_a_late_record_of_an_earlier_run_does_not_carry_out_the_order_for_a_repeat(scene):
    weather(scene)
    choose(scene, "North", dose=SALT)
    spread(scene, "North", done=TWO_PM - HOUR)
    assert (route(scene, "North").standing_decision.dose, log(scene)[0].dose) == (SALT, None)


def test_a_renamed_route_keeps_its_order_and_a_removed_ones_is_still_shown(notifying):
    scene, sent_by = notifying(crew=CREW)
    weather(scene)
    choose(scene, "South", action="treat", dose=SALT)
    choose(scene, "North")
    scene.edit("roads", routes={"Vale": ["valley"], "Hills": ["ridge"]})
    assert route(scene, "Vale").standing_decision.dose == SALT
    assert "South: Treat: 20" in sent_by(60)[0]["text"]
    assert [entry.route for entry in tonight(scene.console, scene.group("roads")).stray_orders] == ["North"]
    with scene:
        assert "North is no longer a route" in scene.client().get("/tonight").text


def test_an_overruled_proposal_comes_back_if_ice_becomes_much_likelier(scene):
    weather(scene, chance=0.35)
    choose(scene, "North", action="none")
    weather(scene, TWO_PM + HOUR, chance=0.5)
    assert warnings(scene) == []
    weather(scene, TWO_PM + HOUR, chance=0.9)
    assert "from 35% to 90%" in warnings(scene)[0]


def test_the_officer_alone_hears_that_an_order_is_no_longer_needed(notifying):
    scene, sent_by = notifying(crew=CREW, duty={})
    weather(scene)
    choose(scene, "North")
    sent_by(60)
    weather(scene, TWO_PM + HOUR, **SAFE)
    assert "no longer" in warnings(scene)[0]
    assert [message["to"] for message in sent_by(120)] == ["duty"]
    weather(scene, TWO_PM + HOUR)
    assert "as was planned" in warnings(scene)[0], "or the last word would be that no truck is needed"


@pytest.mark.parametrize(("reason", "says"), [("wet road", None), ("ice reported by the sensor", "in spite of")])
def test_a_salted_road_that_is_wet_and_cold_is_not_called_untreated(scene, reason, says):
    weather(scene, valley={"minimum": -6})
    spread(scene, "South", SALT)
    choose(scene, "South", dose=Dose("dry salt", 20, 2), start=moment(TWO_PM + HOUR))
    weather(scene, TWO_PM + 2 * HOUR, {"minimum": -6}, {"outlook": "icing", "reason": reason, "surface_temp": -1.0})
    assert [says in note for note in warnings(scene)] == [True] * bool(says)


def test_a_route_whose_salt_has_long_gone_is_still_watched(scene):
    weather(scene)
    spread(scene, "South", Dose("dry salt", 2))
    weather(scene, TWO_PM + 13 * HOUR, {"rises_at": 1})
    assert "another" in warnings(scene)[0]


def test_the_freezing_point_of_a_dry_road_says_nothing_of_its_salt(scene):
    weather(scene, valley={})
    spread(scene, "South", SALT)
    weather(scene, TWO_PM + HOUR, {}, {"freezing_point": 0.0, "surface_state": "dry"})
    salt = route(scene, "South").salt_left
    assert (salt.measured, salt.g_m2) == (False, 13.6)


def test_salt_is_not_said_to_outlast_a_risk_that_nobody_can_see(scene):
    weather(scene)
    scene.edit("roads", routes={"South": ["valley", "quay"]})
    scene.feed(status("quay", "unknown", TWO_PM), now=TWO_PM)
    spread(scene, "South", SALT)
    assert "cannot be told" in salt_text(route(scene, "South").salt_left, Display(scene.group("roads")))


def test_a_places_page_offers_nothing_that_only_a_station_could_give(served):
    place = status("span", "unknown", TWO_PM, estimated=True, last_reading=None, p_icing=0.0)
    served.feed(place, night_forecast("span", estimated=True), now=TWO_PM)
    text = served.client().get("/stations/roads/span").text
    assert "all is estimated" in text and "cannot be checked" in text and "Dew point" not in text


def test_crews_are_not_said_to_have_missed_the_nights_before_the_log_began(scene):
    store_night(scene)
    weather(scene, TWO_PM + DAY)
    spread(scene, "South", SALT)
    assert NightKeeper(scene.console).record_next()
    season = verification(scene.console, scene.group("roads"), None, None)
    assert [each.missed for each in season.outcomes if each.policy in ("afternoon", "logged")] == [1]
    assert season.logged_since == date(2026, 1, 14)
