import dataclasses
import json
import random
import subprocess
import sys

import pytest

from roadwatch.app.train import promote
from roadwatch.models.driving.risk_trees.trees import FleetTrees
from roadwatch.models.settings import GroupSettings
from roadwatch.store.bundles import save_bundle
from roadwatch.store.group_settings import resolve
from roadwatch.store.packing import pack
from roadwatch.stream.fleet.driver_risk import DriverRisk
from roadwatch.stream.fleet.history import stints_of
from roadwatch.stream.fleet.monitor import FleetMonitor
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.events import Alert, ModelStatus, Rules, Trip
from roadwatch.trainer.drivers.history import driver_hours
from roadwatch.trainer.drivers.trial import try_out
from tests.drivers.habits import SETTINGS, drive, fast, hurried, only, rushed, together, trained, watch
from tests.driving.drives import restored
from tests.worker.bench import Bench

LATER = together(drive("van-7", rushed, [31, 32], driver="Asha <b>"), drive("van-2", fast, [31, 32], seed=5))


def advisories(events, device=None):
    return [alert for alert in only(Alert, events) if alert.kind == "driver_risk" and device in (None, alert.device)]


def local_times(alerts):
    return [f"{alert.start.astimezone(SETTINGS.timezone):%H:%M}" for alert in alerts]


def test_advises_once_a_trip_and_only_while_a_reliable_rule_holds(bundle):
    found = advisories(watch(LATER, bundle), "van-7")
    assert local_times(found) == ["07:04", "08:04"] * 2  # before the first alert of each trip, at 20 past
    assert found[0].driver == "Asha <b>"
    assert found[0].message.startswith("Watch for close following (HMW). Before 09:00, that was this driver's")


def test_a_rule_about_speeds_waits_for_a_quarter_of_an_hour(bundle):
    found = advisories(watch(drive("van-4", hurried, range(31, 35)), bundle))
    assert {time[3:] for time in local_times(found)} == {"14"}


def test_no_advisory_names_what_the_driver_gets_in_most_hours_anyway(bundle):
    trees = FleetTrees.from_bundle(bundle)
    early = {"clock": 7, "period": "morning peak"}
    trees.fleet, trees.usual["new"] = trees.of("Asha <b>"), "HMW"
    assert trees.advice("stranger", early) and not trees.advice("new", early)


def test_no_advisory_explains_an_alert_by_the_speeds_at_which_its_unit_warns(bundle):
    assert advisories(watch(LATER, bundle), "van-2") == []


def test_a_new_driver_gets_the_fleets_tree():
    bundle = trained(together(*(drive(f"van-{n}", rushed, range(3), seed=n) for n in range(5))))
    found = advisories(watch(drive("van-9", rushed, [31], driver="stranger"), bundle))
    assert local_times(found) == ["07:04", "08:04"]
    assert all(alert.evidence["tree"] == "fleet" and "the fleet's" in alert.message for alert in found)


def test_periods_keep_the_time_zone_of_training(bundle):
    assert advisories(watch(LATER, bundle, GroupSettings())) == advisories(watch(LATER, bundle))


def test_nothing_is_advised_without_trees_or_on_a_backlog(bundle):
    assert not advisories(watch(LATER))
    monitor, out, arrivals = FleetMonitor("vans", resolve(SETTINGS)), Outputs(), Arrivals.on_time(LATER)
    monitor.install(bundle, out)
    monitor.process(dataclasses.replace(arrivals, now=arrivals.now + 86_400, lane=arrivals.lane + 1), out)
    assert only(Trip, out.events)
    assert not advisories(out.events)


@pytest.mark.parametrize("seed", range(4))
def test_a_restart_changes_no_advisory_and_no_score(bundle, seed):
    cuts = sorted(random.Random(seed).sample(range(1, len(LATER)), 4))
    arrivals, out, monitor = Arrivals.on_time(LATER), Outputs(), None
    for start, stop in zip([0, *cuts], [*cuts, len(LATER)], strict=True):
        before, monitor = monitor, FleetMonitor("vans", resolve(SETTINGS))
        monitor.install(bundle, Outputs())
        if before:
            assert pack(restored(before, monitor).snapshot()) == pack(before.snapshot())
        monitor.process(arrivals[start:stop], out)
    monitor.finish(["van-2", "van-7"], out)
    unbroken = watch(LATER, bundle)
    assert advisories(out.events) == advisories(unbroken)
    assert only(ModelStatus, out.events)[-1] == only(ModelStatus, unbroken)[-1]


def test_an_erased_drivers_hour_leaves_the_state(bundle):
    monitor = FleetMonitor("vans", resolve(SETTINGS))
    monitor.install(bundle, Outputs())
    monitor.process(Arrivals.on_time(LATER), Outputs())
    state = monitor.snapshot()
    assert state.driver_risk.drivers.keys() == {"Asha <b>", "van-2"}
    state.forget_driver(lambda name: name.replace("Asha <b>", "erased"))
    assert state.driver_risk.drivers.keys() == {"van-2"} and b"Asha" not in pack(state)


def test_the_worker_sees_the_hours_that_the_trainer_does(bundle, monkeypatch):
    live = {}
    monkeypatch.setattr(
        DriverRisk, "_score", lambda _, model, driver, seen: live.setdefault(driver, []).append(seen.hour)
    )
    events = watch(LATER, bundle)
    history = driver_hours(stints_of(LATER, resolve(SETTINGS)), only(Alert, events), SETTINGS)
    for driver, hours in history.items():  # the last hour is still open
        assert [(h.features(), h.alerts) for h in live[driver]] == [(h.features(), h.alerts) for h in hours[:-1]]
    assert try_out(FleetTrees.from_bundle(bundle), history).advisories.total() == len(advisories(events))


def test_running_scores_count_only_hours_after_training(bundle):
    later = together(LATER, drive("van-4", hurried, range(31, 37)))
    accuracy, _, advice = only(ModelStatus, watch(later, bundle))[-1].scores
    assert accuracy.cases >= 16
    assert min(accuracy.value, advice.value) > 0.85 > accuracy.baseline
    assert only(ModelStatus, watch(drive("van-2", fast, [3, 4]), bundle))[-1].scores == []


def test_rules_are_published_with_a_bundle_and_withdrawn_with_it(bundle):
    advisor, installed, withdrawn = DriverRisk("vans", SETTINGS), Outputs(), Outputs()
    advisor.install(bundle, installed)
    advisor.install(None, withdrawn)
    rules = {event.driver: event.rules for event in only(Rules, installed.events)}
    assert rules["Asha <b>"][0].text.endswith("mostly close following (HMW)")
    assert (len(rules["Asha <b>"]), rules["van-2"]) == (1, [])
    assert [(e.driver, e.rules, e.has_tree) for e in withdrawn.events] == [(name, [], False) for name in rules]


def test_a_worker_sends_the_rules_once_at_each_start_though_nobody_drives(bundle, tmp_path):
    bench = Bench(tmp_path)
    promote(bundle, tmp_path / "models", "g")
    bench.now = LATER.time[0]
    bench.start('worker.clock = "data"').drive(3, speed=0, lat=50, lon=10)
    before = len(bench.events(Rules))
    bench.start().run_until(bench.now + 120)
    assert [event.driver for event in bench.events(Rules)[before:]] == ["", "Asha <b>", "van-2", "van-4"]


def test_a_bundle_of_version_1_predicts_as_before_and_advises_by_no_circular_rule(bundle):
    stored = json.loads(bundle.files["trees.json"]) | {"version": 1}
    rule = {"label": "HMW", "hours": 60, "hits": 57, "lift": 2.5, "reliable": True}
    stored["drivers"]["Asha <b>"]["habits"] = [
        rule | {"conditions": [{"feature": "roads", "category": "HMW"}]},
        rule | {"conditions": [{"feature": "previous", "category": "HMW"}]},
        rule | {"conditions": [{"feature": "day", "category": "workday"}], "hours": 1, "reliable": False},
        rule | {"conditions": [{"feature": "clock", "at_most": 8}]},
    ]
    del stored["drivers"]["Asha <b>"]["conjunctions"]
    events = watch(LATER, dataclasses.replace(bundle, files={"trees.json": json.dumps(stored).encode()}))
    (listed,) = (event.rules for event in only(Rules, events) if event.driver == "Asha <b>")
    assert [rule.text for rule in listed] == ["Before 09:00: mostly close following (HMW)"]
    assert local_times(advisories(events)) == ["07:04", "08:04"] * 2
    assert only(ModelStatus, events)[-1].scores == only(ModelStatus, watch(LATER, bundle))[-1].scores


def test_a_bundle_of_another_version_is_refused(bundle):
    files = {"trees.json": bundle.files["trees.json"].replace(b'"version":2', b'"version":9')}
    with pytest.raises(InputError, match="version 9, from a newer roadwatch"):
        DriverRisk("vans", SETTINGS).install(dataclasses.replace(bundle, files=files), Outputs())


def test_applying_trees_loads_no_heavy_library(bundle, tmp_path):
    save_bundle(bundle, tmp_path / "bundle")
    script = """
import pathlib, sys
from roadwatch.store.bundles import load_bundle
from roadwatch.stream.fleet.driver_risk import FleetTrees
assert FleetTrees.from_bundle(load_bundle(pathlib.Path("bundle"))).fleet.predict([{}])
print(sorted({"sklearn", "pandas", "numba", "scipy"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "[]\n"
