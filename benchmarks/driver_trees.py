"""The drivers' trees on the Bangalore buses: python -m benchmarks.driver_trees

A row is a device and a local hour. The trees are trained before 2018-07-01 and tested after, through the code of
`roadwatch train drivers` and of the worker. The unit reports its speed only with an alert, and gives some types
only in a band of speeds, so speed predicts the type partly by design.
"""

import argparse
import time
from collections import Counter
from datetime import datetime
from pathlib import Path

import pandas as pd
from sklearn.metrics import accuracy_score, f1_score
from sklearn.tree import DecisionTreeClassifier

from roadwatch.models.driving.risk_trees.coaching import DrivingRecord
from roadwatch.models.driving.risk_trees.fitting import fit_fleet
from roadwatch.models.driving.risk_trees.gate import MIN_HOURS, excess
from roadwatch.models.driving.risk_trees.hours import EXPECTED_ALERT
from roadwatch.models.driving.risk_trees.trees import FleetTrees
from roadwatch.models.settings import GroupSettings, ResolvedSettings
from roadwatch.readers.column_maps import load_map
from roadwatch.readers.recordings import read_recording
from roadwatch.stream.fleet.history import stints_of
from roadwatch.stream.fleet.monitor import FleetMonitor
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.telemetry.events import Alert, ModelStatus, Trip, last_revisions
from roadwatch.trainer.drivers.history import driver_hours
from roadwatch.trainer.drivers.training import train
from roadwatch.trainer.drivers.trial import try_out

TYPES = ["UFCW", "FCW", "HMW", "PCW", "Overspeed"]
SETTINGS = GroupSettings(timezone="Asia/Kolkata", country="IN-KA")
MAP = Path(__file__).parents[1] / "examples" / "maps" / "bangalore.toml"


def watch(readings, bundle=None):
    monitor, out = FleetMonitor("buses", ResolvedSettings(SETTINGS)), Outputs()
    monitor.install(bundle, out)
    monitor.process(Arrivals.on_time(readings), out)
    monitor.finish(sorted(set(readings.device)), out)
    alerts, trips, statuses = ([e for e in out.events if isinstance(e, kind)] for kind in (Alert, Trip, ModelStatus))
    return last_revisions(alerts), last_revisions(trips), statuses


def as_frame(history):
    rows = ({"device": d, "label": hour.label, **hour.features()} for d, hours in history.items() for hour in hours)
    return pd.DataFrame(rows)


def cart_predictions(earlier, later, columns):
    def numbers(rows):
        return rows.assign(day=rows["day"] == "workday")[columns]

    predicted = []
    for device, rows in later.groupby("device", sort=False):
        own = earlier[earlier["device"] == device] if device in set(earlier["device"]) else earlier
        cart = DecisionTreeClassifier(max_depth=4, min_samples_leaf=5, random_state=0).fit(numbers(own), own["label"])
        predicted += cart.predict(numbers(rows)).tolist()
    return predicted


def main(data, cut, until):
    readings, _ = read_recording([data / "bangalore"], load_map(MAP))
    before, after = readings[readings.time < cut], readings[(readings.time >= cut) & (readings.time < until)]
    alerts, trips, _ = watch(before)
    started = time.process_time()
    bundle = train(stints_of(before, ResolvedSettings(SETTINGS)), alerts, trips, SETTINGS)
    print(f"Trained in {time.process_time() - started:.1f} s of CPU, with the report")
    trees = FleetTrees.from_bundle(bundle)
    earlier = as_frame(past := driver_hours(stints_of(before, ResolvedSettings(SETTINGS)), alerts, SETTINGS))

    alerts, trips, statuses = watch(after, bundle)
    history = driver_hours(stints_of(after, ResolvedSettings(SETTINGS)), alerts, SETTINGS)
    later = as_frame(history)
    rows = {device: [trees.features(device, hour) for hour in hours] for device, hours in history.items()}
    unselected = fit_fleet(past, SETTINGS, lambda _: None, selecting=False)
    numeric = ["day", *later.select_dtypes("number")]
    answers = {
        "roadwatch": [p for d, of_driver in rows.items() for p in trees.of(d).predict(of_driver)],
        "without selection": [p for d, of_driver in rows.items() for p in unselected.of(d).predict(of_driver)],
        "its map alone, with no tree": [row[EXPECTED_ALERT] or trees.usual_of(d) for d in rows for row in rows[d]],
        "each device's majority": [trees.usual_of(device) for device in later["device"]],
        "CART: day, hour, mean speed": cart_predictions(earlier, later, ["day", "clock", "mean_speed"]),
        "CART: all our numeric features": cart_predictions(earlier, later, numeric),
    }
    print(f"{len(earlier):,} device-hours to learn from and {len(later):,} to test; macro-F1 over {', '.join(TYPES)}")
    print(f"  {'target':32} accuracy 71.0%  macro-F1 0.530")
    for name, predicted in answers.items():
        macro_f1 = f1_score(later["label"], predicted, labels=TYPES, average="macro")
        print(f"  {name:32} accuracy {accuracy_score(later['label'], predicted):.1%}  macro-F1 {macro_f1:.3f}")
    for name, fitted in (("with selection", trees), ("without selection", unselected)):
        result = try_out(fitted, history)
        print(f"  {name}: a driver's tree has {result.nodes:.1f} nodes, and is offered {result.features:.1f} features")

    held = [
        excess(record.cases(rule.label), record.covered(rule.conditions))
        for driver, tree in trees.drivers.items()
        if driver in history
        for record in [DrivingRecord({driver: history[driver]})]
        for rule in tree.reliable_rules
    ]
    shown = sum(len(tree.reliable_rules) for tree in trees.drivers.values())
    lifts = sorted(round(each.lift, 2) for each in held if each.hours >= MIN_HOURS)
    print(f"{shown} rules pass the gate. Lifts in the test, of those with {MIN_HOURS} hours there: {lifts}")
    advised = Counter(alert.evidence["behaviour"] for alert in alerts if alert.kind == "driver_risk")
    print(f"Live: {advised.total():,} advisories in {len(trips):,} trips: {dict(advised.most_common())}")
    for score in statuses[-1].scores:
        print(f"  {score.name} {score.value:.3f} ({score.baseline_name}: {score.baseline:.3f}; {score.cases:,} hours)")


def local_midnight(day):
    return datetime.fromisoformat(day).replace(tzinfo=SETTINGS.timezone).timestamp()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data"), help="the public recordings")
    parser.add_argument("--cut", type=local_midnight, default="2018-07-01", help="the first day to test on")
    parser.add_argument("--until", type=local_midnight, default="2019-01-01", help="the first day to leave out")
    arguments = parser.parse_args()
    main(arguments.data, arguments.cut, arguments.until)
