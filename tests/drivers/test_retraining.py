"""Trees from the store, on a schedule. The driving is simulated."""

import dataclasses
from contextlib import closing

import msgspec
import pytest
from msgspec.structs import replace

from roadwatch.app import stored_driving
from roadwatch.app.arguments import Inputs
from roadwatch.app.import_history import import_history
from roadwatch.app.retrain import retrain, retrain_due, retrain_group
from roadwatch.app.stored_driving import StoredDriving
from roadwatch.app.train import train_and_promote
from roadwatch.console.handling import set_state
from roadwatch.models.bundle import REPORT_FILE
from roadwatch.models.driving.risk_trees.fitting import fit_fleet
from roadwatch.models.driving.risk_trees.trees import FleetTrees
from roadwatch.models.settings import GroupSettings
from roadwatch.settings import Settings
from roadwatch.store.bundles import Bundles
from roadwatch.store.group_settings import resolve
from roadwatch.store.journal import Journal
from roadwatch.store.privacy import Erasure, Privacy
from roadwatch.store.settings import StoreSettings
from roadwatch.telemetry.errors import RoadwatchError
from roadwatch.telemetry.events import Alert, RetrainDue, Trip, last_revisions, moment
from roadwatch.trainer.drivers import training
from tests.console.scene import Scene
from tests.drivers.habits import DAY_S, MONDAY, SETTINGS, drive, only, rushed, together, watch
from tests.drivers.hours import in_the_evening, no_habit, simulated_hours
from tests.rig import Rig, write_recording
from tests.servers import wait_for

READINGS = together(drive("van-1", rushed, range(15), "Asha"), drive("van-2", rushed, range(15), "Bo", seed=1))


class Site:
    """A data folder as `serve` would have left it."""

    def __init__(self, data, store=None):
        store = store or StoreSettings()
        self.settings = Settings(data=data, store=store, defaults=SETTINGS)
        self.scene, self.privacy = Scene(data, store), Privacy(data)
        self.series, self.bundles = self.scene.console.series, Bundles(self.settings.models_folder)

    def keep(self, readings, records):
        masked = [self.privacy.masked(record) for record in records]
        self.series.write("vans", self.privacy.masked_readings("vans", readings), masked)
        self.scene.feed(*records)
        return self

    def hours(self):
        stored = StoredDriving(self.settings, self.series, self.privacy, "vans", resolve(SETTINGS))
        return stored.hours(self.series.newest("vans"))

    def erase(self, driver):
        self.privacy.record([Erasure("vans", self.privacy.key("vans", driver), MONDAY + 99 * DAY_S)])

    def live_trees(self):
        return FleetTrees.from_bundle(self.bundles.live("drivers", "vans"))


@pytest.fixture(scope="module")
def records():
    events = watch(READINGS)
    return [*last_revisions(only(Trip, events)), *last_revisions(a for a in only(Alert, events) if a.driver)]


@pytest.fixture
def site(tmp_path, records):
    return Site(tmp_path / "data").keep(READINGS, records)


def alert_counts(history):
    return {driver: sum(sum(hour.alerts.values()) for hour in hours) for driver, hours in history.items()}


def stored_counts(records):
    return {driver: sum(alert.driver == driver for alert in only(Alert, records)) for driver in ("Asha", "Bo")}


def test_the_worker_asks_daily_until_there_are_trees_and_then_on_the_schedule(bundle):
    def days_asked(bundle=None, **trees):
        events = watch(READINGS, bundle, GroupSettings(trees=trees))
        return [int((due.time.timestamp() - MONDAY) // DAY_S) for due in only(RetrainDue, events)]

    assert days_asked() == list(range(1, 15))
    assert days_asked(bundle) == [7, 14]
    assert days_asked(retrain_days=0) == []


def test_the_alerts_are_those_that_were_raised_and_not_those_that_the_readings_show(tmp_path, records):
    """As from an agent, whose accelerometer's rate is not stored."""
    raised = [replace(r, kind="harsh_cornering", detail="") if isinstance(r, Alert) else r for r in records]
    history = Site(tmp_path).keep(READINGS, raised).hours()
    assert {hour.label for hours in history.values() for hour in hours} == {"harsh_cornering", "no alert"}
    assert alert_counts(history) == stored_counts(records)


def test_influxdb_gives_the_same_hours(tmp_path, site, records, influx):
    assert Site(tmp_path / "other", StoreSettings(influx=influx.url)).keep(READINGS, records).hours() == site.hours()


def test_dismissed_alerts_tows_and_faults_are_left_out(site, records):
    before, own = alert_counts(site.hours()), [alert for alert in only(Alert, records) if alert.driver == "Asha"]
    kinds = ["towing", "sensor_fault", "data_gap", "clock_skew", "device_conflict", "driver_risk"]
    site.keep(READINGS[:0], [Alert.new("vans", "van-1", kind, "critical", own[-1].start) for kind in kinds])
    for alert in own[:5]:
        set_state(site.scene.console, "vans", alert.id, "dismissed", "boss", "")
    set_state(site.scene.console, "vans", own[5].id, "acknowledged", "boss", "")
    assert alert_counts(site.hours()) == before | {"Asha": before["Asha"] - 5}


def test_the_trips_say_who_drove_and_readings_outside_them_are_no_driving(tmp_path, records):
    moved = [replace(record, driver="Cy") for record in records if record.start < moment(MONDAY + 2 * DAY_S)]
    history = Site(tmp_path).keep(READINGS, [record for record in moved if record.device == "van-1"]).hours()
    assert {driver: len(hours) for driver, hours in history.items()} == {"Cy": 10}


def test_past_the_bound_on_readings_every_driver_still_gets_their_hours_and_rules(site, records, monkeypatch):
    whole, read = site.hours(), []
    monkeypatch.setattr(stored_driving, "MAX_READINGS", 40_000)
    readings = site.series.readings
    monkeypatch.setattr(site.series, "readings", lambda *span: read.append(span) or readings(*span))
    bounded = site.hours()
    assert len(read) == 10
    for driver, hours in whole.items():
        assert [(h.when, h.alerts, h.stint_count) for h in bounded[driver]] == [
            (h.when, h.alerts, h.stint_count) for h in hours
        ]
    retrain(site.settings, "drivers", "vans")
    assert [len(tree.reliable_rules) for tree in site.live_trees().drivers.values()] == [1, 1]


def test_past_the_bound_on_hours_only_the_latest_days_are_read(site, monkeypatch):
    monkeypatch.setattr(stored_driving, "MAX_HOURS", 50)
    assert {(hour.when.start - MONDAY) // DAY_S for hour in site.hours()["Bo"]} == {12, 13, 14}


def test_trees_go_live_once_and_the_same_history_does_not_replace_them(site):
    (first,) = retrain_group(site.settings, "vans")
    assert first.training.message.endswith("and went live.")
    assert sorted(site.live_trees().drivers) == ["Asha", "Bo"]
    again = retrain(site.settings, "drivers", "vans")
    assert again.promotion is None and site.bundles.history("drivers", "vans") == [first.promotion.bundle.id]
    assert site.bundles.last_training("drivers", "vans") == again.training


def fleet(habit, days=60):
    return {f"driver-{seed}": simulated_hours(habit, seed, days) for seed in range(3)}


@pytest.fixture(scope="module")
def evening_trees():
    return training.retrain(fleet(in_the_evening), None, SETTINGS).bundle


@pytest.mark.parametrize(("days", "reason"), [(1, "Too little driving yet"), (60, "not clearly better than always")])
def test_no_trees_go_live_on_too_little_or_on_noise(days, reason):
    verdict = training.retrain(fleet(no_habit, days), None, SETTINGS)
    assert verdict.bundle is None and reason in verdict.message


def test_trees_that_beat_the_naive_answer_but_not_the_live_ones_stay_out(evening_trees):
    recent = {driver: hours[-100:] for driver, hours in fleet(in_the_evening, 150).items()}
    assert training.retrain(recent, None, SETTINGS).bundle
    verdict = training.retrain(recent, evening_trees, SETTINGS)
    assert verdict.bundle is None and "no better than the live trees" in verdict.message


def test_live_trees_that_have_fitted_noise_give_way(evening_trees):
    overfitted = fit_fleet(fleet(in_the_evening, 40), SETTINGS, lambda _: None, selecting=False)
    live = dataclasses.replace(evening_trees, files={"trees.json": msgspec.json.encode(overfitted)})
    assert "They beat the live trees" in training.retrain(fleet(in_the_evening, 150), live, SETTINGS).message


def test_a_changed_habit_brings_new_trees_tested_on_hours_that_neither_learned_from(evening_trees):
    def changed(hour):
        return in_the_evening(hour) if hour.when.start < MONDAY + 40 * DAY_S else 4 * (hour.when.clock < 10)

    history = fleet(changed, 150)
    bundle = training.retrain(history, evening_trees, SETTINGS).bundle
    later = sum(moment(hour.when.start) > bundle.trained_until for hours in history.values() for hour in hours)
    assert bundle.trained_until > evening_trees.trained_until
    assert {(score.cases, score.value > score.baseline) for score in bundle.scores} == {(later, True)}
    assert len({score.baseline_name for score in bundle.scores}) == 2


def test_a_driver_who_has_mended_their_ways_loses_the_rule_though_no_new_trees_win(evening_trees):
    def mended(hour):
        return in_the_evening(hour) * (hour.when.start < MONDAY + 60 * DAY_S)

    verdict = training.retrain(fleet(mended, 90), evening_trees, SETTINGS)
    before, after = (FleetTrees.from_bundle(bundle) for bundle in (evening_trees, verdict.bundle))
    assert "that no longer held" in verdict.message and after.fleet.saved == before.fleet.saved
    assert before.fleet.reliable_rules and not after.fleet.reliable_rules


def test_an_erased_driver_is_not_learned_from_rows_that_are_still_stored_or_from_a_recording(site, tmp_path):
    site.erase("Bo")
    retrain(site.settings, "drivers", "vans")
    assert (list(site.live_trees().usual), site.live_trees().fleet.hours) == (["Asha"], 50)
    recording = Inputs([write_recording(tmp_path / "old.jsonl", READINGS)], "vans")
    for group in ("vans", None):
        bundle = train_and_promote(site.settings, "drivers", recording, group).bundle
        assert list(FleetTrees.from_bundle(bundle).usual) == ["Asha"] and b">Bo<" not in bundle.files[REPORT_FILE]


def test_an_erasure_during_training_throws_the_result_away_and_the_request_stands(site, monkeypatch):
    real = training.retrain
    monkeypatch.setattr(training, "retrain", lambda *arguments: site.erase("Bo") or real(*arguments))
    site.bundles.mark_due("drivers", "vans")
    with pytest.raises(RoadwatchError, match="erased during training"):
        list(retrain_due(site.settings))
    assert site.bundles.live("drivers", "vans") is None and site.bundles.due("drivers") == ["vans"]
    assert site.bundles.last_training("drivers", "vans").message.startswith("Training failed")


def test_a_request_that_is_made_during_training_stands(tmp_path):
    bundles = Bundles(tmp_path)
    bundles.mark_due("drivers", "vans")
    with bundles.answering("drivers", "vans"):
        bundles.mark_due("drivers", "vans")
    assert bundles.due("drivers") == ["vans"]
    with bundles.answering("drivers", "vans"):
        pass
    assert bundles.due("drivers") == []


def test_an_import_asks_for_trees_and_they_name_its_drivers(tmp_path):
    settings = Settings(data=tmp_path / "data", defaults=SETTINGS)
    import_history(settings, "vans", [write_recording(tmp_path / "old.jsonl", READINGS)], None, None, None)
    (result,) = retrain_due(settings)
    assert sorted(FleetTrees.from_bundle(result.promotion.bundle).drivers) == ["Asha", "Bo"]


def test_serve_trains_trees_by_default_and_says_so_with_no_console_to_give_the_names(tmp_path, mosquitto, roadwatch):
    with Rig(tmp_path, mosquitto, settings='defaults.timezone = "Asia/Kolkata"') as rig:
        worker = rig.worker("--clock", "data")
        roadwatch("replay", write_recording(tmp_path / "fleet.jsonl", READINGS), "--to", rig.url, "--group", "vans")
        wait_for(lambda: "now uses the drivers bundle 2" in worker.log.read_text(), "the trees", 300)
        assert sorted(FleetTrees.from_bundle(Bundles(rig.data / "models").live("drivers", "vans")).usual) == [
            "Asha",
            "Bo",
        ]

        def trainings():
            with closing(Journal(rig.data / "journal.sqlite")) as journal:
                return [body for _, body in journal.waiting("console", limit=9999) if b'"type":"training"' in body]

        wait_for(trainings, "the news for the console")
