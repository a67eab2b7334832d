"""Selection, the gate and retraining on simulated drivers: python -m benchmarks.driver_rules [--vehicles N]

With `--vehicles`, it measures instead what retraining costs for a fleet of that size, from an embedded store.
"""

import argparse
import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from msgspec.structs import replace

from roadwatch.models.driving.risk_trees.coaching import find_rules
from roadwatch.models.driving.risk_trees.fitting import fit_fleet
from roadwatch.store.series import open_series
from roadwatch.store.settings import StoreSettings
from roadwatch.telemetry.events import Alert, Trip, moment
from roadwatch.telemetry.readings import Readings
from roadwatch.trainer.drivers.trial import split, try_out
from tests.drivers.habits import DAY_S, MONDAY, SETTINGS
from tests.drivers.hours import in_the_evening, mornings_at_the_docks, no_habit, simulated_hours

HABITS = {"no habit": no_habit, "evenings": in_the_evening, "mornings at the docks": mornings_at_the_docks}


def report_rules():
    def drivers_with_a_rule(habit, count, days, rate):
        found = (simulated_hours(habit, 100 + seed, days, rate, bursts=seed % 2) for seed in range(count))
        return sum(any(rule.reliable for rule in find_rules({"": hours}, SETTINGS.trees)) for hours in found)

    print("Drivers who are shown a rule; half of them have their alerts in bursts")
    for rate in (0.3, 1, 5):
        print(f"  no habit, each kind {rate} an hour, 40 days: {drivers_with_a_rule(no_habit, 200, 40, rate)} of 200")
    for days in (10, 20, 40):
        found = drivers_with_a_rule(in_the_evening, 50, days, 0.3)
        print(f"  harsh braking 2.3 an hour in the evening and else 0.3, {days} days: {found} of 50")


def report_selection():
    print("30 drivers, 40 days to learn from and 20 to test on: accuracy, macro-F1 and nodes")
    for name, habit in HABITS.items():
        history = {str(seed): simulated_hours(habit, 100 + seed, 60) for seed in range(30)}
        earlier, later = split(history, MONDAY + 40 * DAY_S)
        for selecting in (True, False):
            result = try_out(fit_fleet(earlier, SETTINGS, lambda _: None, selecting=selecting), later)
            figures = "  ".join(f"{score.value:.3f}" for score in result.scores)
            print(f"  {name:22} {'with' if selecting else 'without':7} selection  {figures}  {result.nodes:.1f}")


def store_fleet(data, vehicles, days=12):
    """Two trips of four hours a day at 1 Hz. Vehicles that are past the trainer's bound get no readings."""
    series, random, seconds = open_series(StoreSettings(), data), np.random.default_rng(0), np.arange(14_400.0)
    speed = (55 + 15 * np.sin(seconds / 200)).round(1)
    lat = (12 + np.cumsum(speed) / 3.6 / 111_195).round(6)
    for vehicle in range(vehicles):
        device, records = f"van-{vehicle:05}", []
        for start in (MONDAY + day * DAY_S + hour * 3600 for day in range(days) for hour in (7, 16)):
            figures = {"distance_km": 220, "driving_s": 14_399, "max_speed": 70, "measured_km": {}, "route": []}
            span = {"start": moment(start), "end": moment(start + 14_399), "revision": 1}
            records.append(Trip(group="vans", id=f"{device}{start}", device=device, driver=None, **span, **figures))
            for second in random.integers(0, 14_400, 8 if (start - MONDAY) % DAY_S > 12 * 3600 else 2).tolist():
                kind = "harsh_braking" if random.random() < 0.8 else "speeding"
                alert = Alert.new("vans", device, kind, "warning", moment(start + second))
                records.append(replace(alert, lat=float(lat[second]), lon=77.0))
            if vehicle < 60:
                series.write("vans", Readings.of(start + seconds, device, speed=speed, lat=lat, lon=77.0))
        series.write("vans", Readings.concat([]), records)
    series.close()


def report_cost(vehicles):
    with TemporaryDirectory() as folder:
        store_fleet(Path(folder), vehicles)
        subprocess.run([sys.executable, "-m", "roadwatch", "retrain", "--group", "vans", "--data", folder], check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{vehicles:,} vehicles: {used.ru_utime + used.ru_stime:.0f} s of CPU, {used.ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vehicles", type=int)
    if vehicles := parser.parse_args().vehicles:
        report_cost(vehicles)
    else:
        report_rules()
        report_selection()
