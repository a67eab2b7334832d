"""A snapshot holds everything, fits changed settings, and can forget a driver."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roadwatch.edge.pipeline import DevicePipeline
from roadwatch.edge.run import AgentState
from roadwatch.models.driving.records import blank
from roadwatch.models.settings import GroupSettings
from roadwatch.store.backups import DATA, unpacked
from roadwatch.store.journal import JOURNAL_FILE, Journal
from roadwatch.store.packing import pack, unpack
from roadwatch.store.snapshots import pack_snapshot, unpack_snapshot
from roadwatch.store.upgrades import UPGRADES
from roadwatch.stream.fleet.track import Track
from roadwatch.stream.monitor import Outputs
from roadwatch.telemetry.readings import Readings
from tests.driving.drives import START, Seen, arriving, detector, drive, hazard, monitor, restored, seconds, watch
from tests.driving.test_invariance import RULES, SEEDS, traffic
from tests.driving.test_speeding import square, zones_file
from tests.driving.test_trips import roster

IDLE = Readings.of(START + np.arange(800), "van", speed=0, rpm=800, coolant_temp=125)
FAST = drive(200, speed=72)  # 4 km north
SCHOOL = ({"name": "School", "speed_limit": 30}, "Polygon", [square(-100, 9000)])
FAR_AWAY = ({"name": "Far away", "speed_limit": 30}, "Polygon", [square(50_000, 60_000)])


def across_a_change(readings, cut, before, after):
    first, out = monitor(**before), Outputs()
    first.process(arriving(readings[:cut]), out)
    second = restored(restored(first, monitor(**after)), monitor(**after))  # twice, with no run in between
    second.process(arriving(readings[cut:]), out)
    second.advance(readings.time[-1] + 700, out)
    return Seen(out.events)


def zones(folder, *features):
    folder.mkdir()
    return {"zones": zones_file(folder, *features)}


def ends(seen):
    return [(alert.kind, alert.revision, alert.end and seconds(alert.end)) for alert in seen.alerts]


def limits(seen):
    return [tuple(map(alert.evidence.get, ("threshold", "limit_from", "zone"))) for alert in seen.alerts if alert.end]


def erase_ann(name):
    return "erased" if name == "Ann" else name


@pytest.mark.parametrize("idling", [{"enabled": False}, {"then": ["rpm > 5000"]}])
def test_an_alert_ends_when_its_rule_is_removed_or_no_longer_makes_episodes(idling):
    after = {"rules": {"idling": idling}}
    assert ends(across_a_change(IDLE, 400, {}, after)) == [("coolant_fault", 1, 799), ("idling", 1, 399)]

    agent = detector()
    agent.process(IDLE[:400])
    agent = restored(restored(agent, detector(**after)), detector(**after))
    assert ends(Seen(agent.finish())) == [("idling", 1, 399), ("coolant_fault", 1, 399)]


def test_an_armed_rule_that_loses_its_then_opens_before_it_ends():
    seen = across_a_change(IDLE, 400, {"rules": {"idling": {"then": ["rpm > 5000"]}}}, {})
    assert ends(seen) == [("coolant_fault", 1, 799), ("idling", 1, 799)]


@pytest.mark.parametrize(
    ("cut", "after", "expected"),
    [
        (100, {"speed_limit": 90}, [(50, "fleet", None)]),
        (100, {}, [(50, "fleet", None)]),
        (100, {"speed_limit": 40}, [(40, "fleet", None)]),
        (5, {"speed_limit": 60}, [(50, "fleet", None)]),  # not yet open at the change
        (5, {"speed_limit": 90}, []),
    ],
)
def test_speeding_keeps_its_label_when_the_fleets_limit_changes(cut, after, expected):
    seen = across_a_change(FAST, cut, {"speed_limit": 50}, after)
    assert limits(seen) == expected and len(seen.alerts) == len(expected)


@pytest.mark.parametrize("cut", [5, 100])
def test_reordering_the_zones_changes_nothing(tmp_path, cut):
    before, after = zones(tmp_path / "a", SCHOOL, FAR_AWAY), zones(tmp_path / "b", FAR_AWAY, SCHOOL)
    assert across_a_change(FAST, cut, before, after).events == watch(FAST, **before).events


@pytest.mark.parametrize(
    ("cut", "properties", "name", "until"),
    [
        (100, {"name": "College", "speed_limit": 30}, "School", 199),
        (5, {"name": "College", "speed_limit": 30}, "College", 199),
        (5, {"name": "Town", "speed_limit": 50}, "School", 199),
        (100, None, "School", 102),
    ],
)
def test_speeding_names_the_zone_whose_limit_was_broken(tmp_path, cut, properties, name, until):
    features = [FAR_AWAY, (properties, *SCHOOL[1:])] if properties else [FAR_AWAY]
    seen = across_a_change(FAST, cut, zones(tmp_path / "a", SCHOOL), zones(tmp_path / "b", *features))
    assert limits(seen) == [(30, "zone", name)]
    assert seconds(seen.alerts[0].end) == pytest.approx(until, abs=3)


def test_a_new_roster_hands_over_the_trip_and_the_episode(tmp_path):
    (tmp_path / "new").mkdir()
    before = {"speed_limit": 50, "roster": roster(tmp_path, "van,ann,2026-01-13T08:00:00Z,")}
    after = before | {"roster": roster(tmp_path / "new", "bus,cy,2026-01-01T00:00Z,", "van,bob,2026-01-13T08:00:00Z,")}
    seen = across_a_change(FAST, 100, before, after)
    for events in (seen.alerts, seen.trips):
        assert [(event.driver, seconds(event.end)) for event in events] == [("ann", 99), ("bob", 199)]


def test_a_new_vehicle_class_applies_at_once():
    braking = drive(100, (4, -0.32), 20, speed=72)
    assert watch(braking).kinds == []
    assert across_a_change(braking, 50, {}, {"vehicles": {"van": "bus"}}).kinds == ["harsh_braking"]


def test_a_shorter_trip_gap_applies_to_vehicles_that_are_already_silent():
    seen = across_a_change(FAST, len(FAST), {"trip_gap_s": 86_400, "speed_limit": 50}, {})
    assert [seconds(event.end) for event in seen.alerts + seen.trips] == [199, 199]


CHANGES = st.fixed_dictionaries(
    {},
    optional={
        "speed_limit": st.sampled_from([20, 200]),
        "speeding_for_s": st.sampled_from([0, 500]),
        "vehicle_class": st.just("bus"),
        "forward_axis": st.just("-y"),
        "trip_gap_s": st.just(120),
        "late_after_s": st.just(1),
        "rules": st.dictionaries(
            st.sampled_from(["idling", "stall", "moving"]),
            st.fixed_dictionaries(
                {"when": st.sampled_from([["speed > 1"], ["rpm > 1"]]), "for_s": st.just(5)},
                optional={"enabled": st.booleans(), "then": st.sampled_from([[], ["speed > 70"]])},
            ),
        ),
    },
)


@given(SEEDS, st.floats(0.05, 0.95), CHANGES, CHANGES)
def test_no_change_of_settings_leaves_anything_open(seed, share, before, after):
    readings = traffic(seed)
    seen = across_a_change(readings, int(share * len(readings)), before, after)
    assert all(event.end and event.start <= event.end for event in seen.alerts + seen.trips)


@given(SEEDS, st.floats(0, 1))
def test_a_restored_state_packs_to_the_same_bytes(seed, share):
    readings = traffic(seed)
    readings = readings[: int(share * len(readings))]
    fleet, agent = monitor(rules=RULES), detector(rules=RULES)
    fleet.inform(hazard(1000), START, Outputs())
    fleet.process(arriving(readings), Outputs())
    agent.process(readings)
    assert pack(restored(fleet, monitor(rules=RULES)).snapshot()) == pack(fleet.snapshot())
    assert pack(restored(agent, detector(rules=RULES)).snapshot()) == pack(agent.snapshot())


@pytest.mark.parametrize("named", ["Ann", None])
def test_an_erased_drivers_open_episodes_end_under_the_pseudonym(tmp_path, named):
    rules, shifts = {"moving": {"when": ["speed > 1"], "for_s": 5}}, roster(tmp_path, "van,Ann,2026-01-13T08:00:00Z,")
    fleet, after = monitor(speed_limit=50, rules=rules, roster=shifts), Outputs()
    readings = Readings.concat([drive(60, speed=72, driver=named), drive(60, device="bus", driver="Bob")])
    fleet.process(arriving(readings), Outputs())
    state = restored(fleet, monitor(speed_limit=50)).snapshot()  # with the removed rule's ends still to be given out
    state.forget_driver(erase_ann)
    assert b"Ann" not in pack(state)
    fleet = monitor(speed_limit=50)
    fleet.restore(state)
    fleet.finish(["van", "bus"], after)
    assert [event.driver for event in after.events if event.device == "van"] == ["erased"] * 3
    assert [event.driver for event in after.events if event.device == "bus"] == ["Bob"] * 2


def test_an_agents_state_forgets_a_driver():
    pipeline = DevicePipeline("g", "van", GroupSettings(driving={"speed_limit": 50}), ["gps", "obd"])
    readings = drive(60, speed=72, rate=10, driver="Ann")
    pipeline.process({"gps": readings, "obd": readings[:-2]})
    saved = pack_snapshot("agent", AgentState(is_open=True, pipeline=pipeline.snapshot()))
    state = unpack_snapshot("agent", saved, AgentState)
    assert all(
        b"Ann" in pack(part) for part in (state.pipeline.merger, state.pipeline.detector, state.pipeline.unfinished)
    )
    state.forget_driver(erase_ann)
    assert b"Ann" not in pack(state)


def test_the_upgrade_from_format_1_drops_no_field_of_a_vehicle_unawares(tmp_path):
    def lost(stored, today):
        kept = set(stored.names or ()) & set(today.names or ())
        return set(stored.names or ()).difference(kept).union(*(lost(stored[name], today[name]) for name in kept))

    with (
        unpacked(Path(__file__).parents[1] / "store" / "format-1.zip", tmp_path) as (_, folder),
        closing(Journal(folder / DATA / JOURNAL_FILE)) as journal,
    ):
        group = unpack(journal.snapshot("vans"))
    for step in UPGRADES["group"]:
        step(group)
    stored = group["monitors"]["drivers"]["vehicles"]["tracks"]["layout"].dtype
    # These come from the settings, or from the next reading: `Fix.placed` shared its name with the stint's count.
    # `Mounting.agreement` checked the mounting, as `Mounting.fit` does now.
    assert lost(stored, blank(Track).dtype) == {"thresholds", "zone_index", "position_count", "agreement"}
