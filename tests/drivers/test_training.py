from collections import Counter
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from sklearn.metrics import f1_score

from roadwatch.models.bundle import REPORT_FILE
from roadwatch.models.c45.rules import Condition
from roadwatch.models.driving.risk_trees import rule_text
from roadwatch.models.driving.risk_trees.fitting import select_features
from roadwatch.models.driving.risk_trees.hours import STUDY_FEATURES
from roadwatch.models.driving.risk_trees.scores import Outcome, tree_scores
from roadwatch.models.driving.risk_trees.trees import FleetTrees, LeafRule
from roadwatch.readers.column_maps import load_map
from roadwatch.readers.recordings import read_recording
from roadwatch.store.group_settings import resolve
from roadwatch.stream.fleet.history import stints_of
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.events import Alert, Trip, last_revisions
from roadwatch.telemetry.readings import Readings
from roadwatch.trainer.drivers.history import driver_hours
from roadwatch.trainer.drivers.trend import daily_driving, trend
from tests.drivers.habits import MONDAY, SETTINGS, aimless, drive, fast, only, rushed, together, trained, watch


def history_of(readings):
    events = watch(readings)
    return driver_hours(stints_of(readings, resolve(SETTINGS)), only(Alert, events), SETTINGS), last_revisions(
        only(Trip, events)
    )


def test_each_drivers_planted_habit_is_found(bundle):
    trees = FleetTrees.from_bundle(bundle)
    assert sorted(trees.drivers) == ["Asha <b>", "van-2"]
    assert trees.of("new") is trees.of("never seen") is trees.fleet
    (habit,) = trees.of("Asha <b>").reliable_rules
    assert rule_text.sentence(habit, "km/h") == "Before 09:00: mostly close following (HMW)"
    by_speed = trees.of("van-2").rules
    assert [habit.label for habit in by_speed if not habit.reliable] == [trees.usual_of("van-2")]
    assert {habit.label for habit in by_speed} == {"LDWL", "PCW"}
    assert all("km/h" in rule_text.sentence(habit, "km/h") for habit in by_speed)


def test_scores_stand_beside_the_drivers_commonest(bundle):
    accuracy, macro_f1, advice = bundle.scores
    assert accuracy.cases == pytest.approx(310 / 3, abs=2)
    assert min(accuracy.value, macro_f1.value, advice.value) > 0.9
    assert max(accuracy.baseline, macro_f1.baseline) < 0.65


def test_scores_come_from_later_hours():
    def reversing(day, hour, speed, random):
        return fast(day, hour, speed if day < 20 else 110 - speed, random)

    bundle = trained(drive("van", reversing, range(30)))
    assert bundle.scores[0].value == 0
    assert "Do not coach by them" in bundle.files[REPORT_FILE].decode()


def test_chance_makes_hardly_any_rule_reliable():
    trees = FleetTrees.from_bundle(trained(together(*(drive(f"v{n}", aimless, range(25), seed=n) for n in range(12)))))
    assert sum(len(tree.rules) for tree in trees.drivers.values()) > 50
    assert sum(len(tree.reliable_rules) for tree in trees.drivers.values()) <= 1


def test_features_do_not_depend_on_the_hours_alert_types():
    readings = drive("van", aimless, [0])
    renamed = readings.with_columns({"adas_alert": np.where(readings.column("adas_alert").astype(bool), "X", None)})
    for hour, other in zip(*(history_of(r)[0]["van"] for r in (readings, renamed)), strict=True):
        assert hour.label != other.label
        assert hour.features() == replace(other, previous=hour.previous).features()


def test_a_long_standstill_is_no_driving():
    parked = Readings.of(MONDAY + 20 * 3600 + np.arange(600) * 20.0, "van", speed=0)
    driven = drive("van", lambda day, hour, speed, random: ["HMW"] * (hour < 9), [0])
    hours = history_of(together(driven, parked))[0]["van"]
    assert [(hour.when.clock, hour.previous, hour.label) for hour in hours] == [
        (7, "not driving", "HMW"),
        (8, "HMW", "HMW"),
        (11, "not driving", "no alert"),
        (14, "not driving", "no alert"),
        (18, "not driving", "no alert"),
    ]


def test_apriori_keeps_what_is_in_a_rule_or_else_the_studys_three():
    table = pd.DataFrame({"day": ["workday", "day off"] * 20, "area": list("aabb") * 10, "clock": 8, "hours_driven": 1})
    assert select_features(table, ["FCW", "FCW", "no alert", "no alert"] * 10, SETTINGS) == ["area"]
    assert select_features(table, ["FCW"] * 20 + ["PCW"] * 20, SETTINGS) == STUDY_FEATURES


def test_macro_f1_is_scikit_learns():
    truth, predicted, usual = np.random.default_rng(0).choice(list("abc"), (3, 200), p=[0.6, 0.3, 0.1]).tolist()
    _, macro_f1 = tree_scores(Counter(map(Outcome, truth, predicted, usual)))
    assert macro_f1.value == pytest.approx(f1_score(truth, predicted, average="macro"))
    assert macro_f1.baseline == pytest.approx(f1_score(truth, usual, average="macro"))


@pytest.mark.parametrize(
    ("rate", "days", "verdict"),
    [
        (lambda day: 6 - day / 4, 20, "falling"),
        (lambda day: 1 + day / 4, 20, "rising"),
        (lambda day: 30 if day == 19 else 3, 20, "no clear change"),
        (lambda day: 6 - day, 4, "not enough data"),
    ],
)
def test_the_trend_is_in_alerts_per_driving_hour(rate, days, verdict):
    readings = drive("van", lambda day, hour, speed, random: ["FCW"] * random.poisson(rate(day)), range(days))
    daily = daily_driving(*history_of(readings), SETTINGS)
    assert daily["hours"].to_numpy() == pytest.approx(5 * 40 / 60, rel=0.02)
    assert daily["alerts"].sum() == readings.column("adas_alert").astype(bool).sum()
    assert trend(daily).verdict == verdict


def test_a_trip_over_midnight_counts_for_both_days():
    readings = Readings.of(MONDAY + 23 * 3600 + np.arange(541) * 20.0, "van", speed=50)
    assert daily_driving(*history_of(readings), SETTINGS)["hours"].tolist() == pytest.approx([1, 2], abs=0.02)


def test_rules_read_as_plain_words_in_the_groups_unit():
    conditions = (
        Condition("day", "workday"),
        Condition("period", "evening peak"),
        Condition("mean_speed", above=48, at_most=80),
        Condition("under_10", above=20),
        Condition("hours_driven", above=2.5),
        Condition("previous", "speeding"),
    )
    assert rule_text.sentence(LeafRule(conditions, "harsh_braking", 10, 9, 2, True), "mph") == (
        "On a workday, in the evening peak, with a mean speed of over 30 mph but at most 50 mph, with over 20% of "
        "speeds under 6 mph, over 2.5 h into a trip, after an hour of mostly speeding: mostly harsh braking"
    )


def test_the_report_gives_rules_trends_and_caveats_as_text(bundle):
    report = bundle.files[REPORT_FILE].decode()
    for part in ("<h3>Asha &lt;b&gt;</h3>", "mostly close following", "Trend: no clear change", "Speed gates"):
        assert part in report
    assert "Too few hours (10) for a tree of their own" in report


def test_a_single_quiet_trip_trains_and_says_it_was_not_tested():
    bundle = trained(Readings.of(MONDAY + np.arange(60) * 20.0, "van", speed=50))
    assert bundle.scores == []
    assert "could not be tested" in bundle.files[REPORT_FILE].decode()


def test_alerts_with_no_speeds_train():
    readings = drive("van", rushed, range(15))
    alerts_only = readings[readings.column("adas_alert").astype(bool)]
    bundle = trained(Readings.of(alerts_only.time, "van", adas_alert=alerts_only.column("adas_alert")))
    assert FleetTrees.from_bundle(bundle).usual_of("van") == "HMW"


def test_a_recording_with_no_trips_is_refused():
    with pytest.raises(InputError, match="no trips"):
        trained(Readings.of(MONDAY + np.arange(60.0), "van", speed=0))


def test_on_the_bangalore_buses_the_trees_beat_each_devices_commonest(shared_data, maps):
    readings, _ = read_recording([shared_data / "bangalore"], load_map(maps / "bangalore.toml"))
    accuracy, macro_f1, _ = trained(readings[readings.time < datetime(2018, 4, 1, tzinfo=UTC).timestamp()]).scores
    assert accuracy.value > accuracy.baseline
    assert macro_f1.value > macro_f1.baseline + 0.1
