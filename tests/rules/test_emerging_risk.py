from itertools import takewhile

import numpy as np
import pytest
from msgspec.structs import replace

from roadwatch.models.driving.risk_trees import gate
from roadwatch.models.settings import GroupSettings, ResolvedSettings
from roadwatch.stream.fleet.emerging_risk import DAY_S, EmergingRisk
from roadwatch.stream.fleet.monitor import FleetMonitor
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.telemetry.events import Alert, Rules
from roadwatch.telemetry.readings import Readings
from tests.driving.drives import Seen, restored
from tests.rules.stints import PLANTED, START, evening_in_area_3, mine, planted, simulated_stints

SHORT_WINDOW = GroupSettings(mining={"window_days": 6})


def day_of(time):
    return (time - START) / DAY_S


def events_of(stints, restart_every=None):
    advisor, out = EmergingRisk("fleet", SHORT_WINDOW), Outputs()
    for count, stint in enumerate(stints):
        if restart_every and count % restart_every == 0:
            advisor = restored(advisor, EmergingRisk("fleet", SHORT_WINDOW))
        advisor.observe(stint, out)
    return out.events


@pytest.fixture(scope="module")
def passing_pattern():
    stints = list(planted(simulated_stints(15, 22, bursts=True), evening_in_area_3, (6, 12), 0.7))
    return stints, events_of(stints)


@pytest.fixture(scope="module")
def week():
    return list(simulated_stints(10, 7))


def test_a_planted_pattern_is_raised_once_and_retired_when_it_has_faded(passing_pattern):
    raised, retired = (event for event in passing_pattern[1] if isinstance(event, Alert))
    assert (raised.kind, raised.detail, raised.end, raised.late) == ("emerging_risk", PLANTED, None, False)
    assert raised.evidence["conditions"] == {"area": "area-3", "period": "evening peak"}
    assert 6 < day_of(raised.start.timestamp()) < 10
    assert (retired.id, retired.start, retired.revision) == (raised.id, raised.start, 1)
    assert 12 < day_of(retired.end.timestamp()) < 20


def test_the_counts_that_an_alert_states_are_those_of_the_window(passing_pattern):
    advisor, out, seen = EmergingRisk("fleet", SHORT_WINDOW), Outputs(), []
    for stint in takewhile(lambda _: not out.events, passing_pattern[0]):
        advisor.observe(stint, out)
        seen.append(stint)
    alert, until = out.events[0], seen[-1].end
    inside = ["harsh_swerving" in s.alerts for s in seen if s.end >= until - 6 * DAY_S and evening_in_area_3(s)]
    assert f"in {sum(inside)} of {len(inside)} five-minute stretches" in alert.message


def test_the_rules_in_force_are_listed_until_there_are_none(passing_pattern):
    *listed, last = ([rule.text for rule in e.rules] for e in passing_pattern[1] if isinstance(e, Rules))
    assert {tuple(texts) for texts in listed} == {(PLANTED,)}
    assert last == []


@pytest.mark.parametrize(
    ("change", "found"),
    [
        (
            {"trees": {"periods": {"day": 6, "rush hour": 17, "night": 19}}},
            ["Harsh swerving in area-3 in the rush hour"],
        ),
        ({"timezone": "Etc/GMT+10"}, ["Harsh swerving in area-3 in the morning peak"]),
        ({"mining": {"max_rules": 0, "window_stints": 1000}}, []),
    ],
)
def test_new_settings_apply_to_the_stints_already_mined(passing_pattern, change, found):
    advisor, out = EmergingRisk("fleet", SHORT_WINDOW), Outputs()
    stints = (stint for stint in passing_pattern[0] if day_of(stint.start) < 13)
    for stint in takewhile(lambda stint: day_of(stint.start) < 11.9, stints):
        advisor.observe(stint, out)
    assert [alert.detail for alert in Seen(out.events).alerts if not alert.end] == [PLANTED]
    advisor = restored(advisor, EmergingRisk("fleet", GroupSettings(**{"mining": {"window_days": 6}} | change)))
    for stint in stints:
        advisor.observe(stint, out)
    advisor.observe(replace(stint, end=stint.end + DAY_S), out)
    assert [alert.detail for alert in Seen(out.events).alerts if not alert.end] == found


def test_restarts_change_nothing(passing_pattern):
    stints, events = passing_pattern
    assert events_of(stints, restart_every=997) == events


@pytest.mark.parametrize("bursts", [False, True])
def test_alerts_unrelated_to_their_context_raise_at_most_one_a_month(bursts):
    assert sum(alert.revision == 0 for alert in mine(simulated_stints(8, 60, seed=1, bursts=bursts))) <= 2


def test_one_bad_day_of_one_vehicle_is_no_pattern(week):
    assert mine(planted(week, lambda stint: stint.device == "van-3", (2, 3), 1)) == []


def test_a_vehicle_that_keeps_to_one_area_is_blamed_and_the_area_is_not(week):
    stints = [replace(stint, area="area-3") if stint.device == "van-3" else stint for stint in week]
    stints = planted(stints, lambda stint: stint.device == "van-3", (0, 7), 0.4)
    still_open = {alert.id: alert for alert in mine(stints)}.values()
    assert [(alert.device, alert.detail) for alert in still_open if not alert.end] == [
        ("van-3", "Harsh swerving for van-3")
    ]


def test_icy_roads_are_a_condition_but_not_for_the_alert_that_needs_them(week):
    icy = {"road_state": "icy", "alerts": ("too_fast_for_conditions", "harsh_braking", "harsh_braking")}
    stints = [replace(stint, **icy) if place % 97 == 0 else stint for place, stint in enumerate(week)]
    assert [alert.detail for alert in mine(stints)] == ["Harsh braking on icy roads"]
    assert mine(stints, GroupSettings(mining={"max_rules": 0})) == []


@pytest.mark.parametrize(("kind", "found"), [("LDWL", 0), ("over_revving", 0), ("harsh_cornering", 1)])
def test_speed_explains_no_alert_that_needs_it(week, kind, found):
    stints = (replace(stint, alerts=(kind,) * (stint.mean_speed >= 70 and stint.start % 900 == 0)) for stint in week)
    assert len({alert.id for alert in mine(stints) if "70-90" in alert.detail}) == found


def test_a_circular_rule_that_an_earlier_release_raised_ends_at_the_next_search(week, monkeypatch):
    stints = [replace(stint, alerts=("LDWL",) * (stint.mean_speed >= 70)) for stint in week]
    advisor, out = EmergingRisk("fleet", GroupSettings()), Outputs()
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(gate, "actionable_features", lambda behaviour: {"speed"})
        for stint in stints[:-300]:
            advisor.observe(stint, out)
    assert out.events[0].message.startswith("Lane departures to the left (LDWL) at 70-90 km/h")
    for stint in stints[-300:]:
        advisor.observe(stint, out)
    assert all(alert.end for alert in Seen(out.events).alerts) and out.events[-1].rules == []


def test_a_pattern_needs_hours_behind_it(week):
    def icy_spells(count):
        spells = {stint.trip for stint in week[:: len(week) // count][:count]}
        icy = {"road_state": "icy", "alerts": ("harsh_swerving",)}
        hours = {stint.trip: stint.start // 3600 for stint in week if stint.hours_driven == 0.5}
        return [replace(s, **icy) if s.trip in spells and s.start // 3600 == hours[s.trip] else s for s in week]

    assert mine(icy_spells(9)) == []
    assert [alert.detail for alert in mine(icy_spells(14))] == ["Harsh swerving on icy roads"]


def test_an_old_recording_is_mined_in_its_own_time_and_marked_late(week):
    stints = planted(week, lambda stint: stint.area == "area-3", (0, 7), 0.5)
    (alert,) = mine(replace(stint, now=START + 400 * DAY_S, mean_speed=None) for stint in stints)
    assert alert.late
    assert day_of(alert.start.timestamp()) < 7


def test_units_that_report_only_alerts_and_invent_types_are_no_trouble(week):
    assert mine(replace(stint, alerts=("FCW", f"type-{place % 100}")) for place, stint in enumerate(week)) == []


def test_the_fleets_monitor_finds_a_pattern_in_readings_however_they_are_batched():
    times = START + 600.0 * np.arange(2000)
    areas = np.random.default_rng(0).choice(["docks", "centre", "ring road"], len(times))
    types = np.where(areas == "docks", "PCW", "HMW")
    arrivals = Arrivals.on_time(Readings.of(times, "bus-1", speed=30, area=areas, adas_alert=types))

    def risks(batch):
        monitor, out = FleetMonitor("fleet", ResolvedSettings()), Outputs()
        for first in range(0, len(arrivals), batch):
            monitor.process(arrivals[first : first + batch], out)
        return [event for event in out.events if isinstance(event, Alert) and event.kind == "emerging_risk"]

    whole = risks(len(arrivals))
    assert "PCW in docks" in [alert.detail for alert in whole]
    assert risks(37) == whole
