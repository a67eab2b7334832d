from collections import Counter
from datetime import UTC, datetime

import numpy as np
import pytest
from msgspec.structs import replace
from sklearn.metrics import f1_score

from roadwatch.models.bundle import REPORT_FILE
from roadwatch.models.c45.rules import Condition
from roadwatch.models.driving.risk_trees import rule_text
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


def row_at(speed):
    readings = Readings.of(MONDAY + np.arange(120) * 20.0, "van", speed=speed + np.arange(120) % 2)
    return history_of(readings)[0]["van"][0].features()


def test_each_drivers_planted_habit_is_found(bundle):
    trees = FleetTrees.from_bundle(bundle)
    assert sorted(trees.drivers) == ["Asha <b>", "van-2", "van-4"]
    assert trees.of("new") is trees.of("never seen") is trees.fleet
    (habit,) = trees.of("Asha <b>").reliable_rules
    assert rule_text.sentence(habit, "km/h") == "Before 09:00: mostly close following (HMW)"
    (habit,) = trees.of("van-4").reliable_rules
    assert rule_text.sentence(habit, "km/h") == "With a mean speed of over 70 km/h: mostly harsh braking"
    assert trees.of("van-2").predict([row_at(30), row_at(80)]) == ["PCW", "LDWL"]


def test_scores_stand_beside_the_drivers_commonest(bundle):
    accuracy, macro_f1, advice = bundle.scores
    assert accuracy.cases == pytest.approx(460 / 3, abs=3)
    assert min(accuracy.value, macro_f1.value, advice.value) > 0.9
    assert max(accuracy.baseline, macro_f1.baseline) < 0.7


def test_scores_come_from_later_hours():
    def reversing(day, hour, speed, random):
        return fast(day, hour, speed if day < 20 else 110 - speed, random)

    bundle = trained(drive("van", reversing, range(30)))
    assert bundle.scores[0].value == 0
    assert "Do not coach by them" in bundle.files[REPORT_FILE].decode()


def test_chance_makes_no_rule_reliable():
    bundle = trained(together(*(drive(f"v{n}", aimless, range(25), seed=n) for n in range(12))))
    trees = FleetTrees.from_bundle(bundle)
    assert sum(len(tree.rules) for tree in trees.drivers.values()) > 20
    assert not any(tree.reliable_rules for tree in (trees.fleet, *trees.drivers.values()))
    assert "times the usual rate" not in bundle.files[REPORT_FILE].decode()


def test_the_speed_limit_of_the_readings_is_a_circumstance():
    def in_town(day):
        readings = drive("van", lambda day, hour, speed, random: ["PCW"] * 2 * (day % 3 == 0), [day], seed=day)
        return readings.with_columns({"speed_limit": np.full(len(readings), 90.0 if day % 3 == 0 else 130.0)})

    (rule,) = FleetTrees.from_bundle(trained(together(*map(in_town, range(24))))).of("van").reliable_rules
    assert rule_text.sentence(rule, "km/h") == "Where the limit is at most 90 km/h: mostly pedestrian warnings (PCW)"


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
        Condition("speed_limit", at_most=80),
        Condition("hours_driven", above=2.5),
    )
    assert rule_text.sentence(LeafRule(conditions, "harsh_braking", 10, 9, 2, True), "mph") == (
        "On a workday, in the evening peak, with a mean speed of over 30 mph but at most 50 mph, where the limit is "
        "at most 50 mph, over 2.5 h into a trip: mostly harsh braking"
    )


def test_the_report_gives_rules_trends_and_caveats_as_text(bundle):
    report = bundle.files[REPORT_FILE].decode()
    for part in ("<h3>Asha &lt;b&gt;</h3>", "mostly close following", "Trend: no clear change", "Speed gates"):
        assert part in report
    assert "Too few hours (10) for a tree of their own" in report


def test_the_report_leads_with_each_drivers_standing_and_ends_with_the_models_figures(bundle):
    report = bundle.files[REPORT_FILE].decode()
    own = report.partition("<h3>Asha")[2].partition("<h3>")[0]
    order = [
        "Score: ",
        "Distance: ",
        "Worst events",
        "Too close to the vehicle ahead",
        "One thing to coach",
        "Before 09",
    ]
    assert sorted(order, key=own.index) == order
    assert report.index("Coach on") < report.index("Each driver") < report.index("The whole fleet")
    figures = report.index("The model&#x27;s figures")
    assert report.index("The whole fleet") < figures < report.index("Macro-F1") < report.index("Without selection")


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
    accuracy, macro_f1, *_ = trained(readings[readings.time < datetime(2018, 4, 1, tzinfo=UTC).timestamp()]).scores
    assert accuracy.value > accuracy.baseline
    assert macro_f1.value > macro_f1.baseline + 0.1
