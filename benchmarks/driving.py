"""The driving detectors on the public recordings, beside a plain 0.3 g rule, and what they cost.

python -m benchmarks.driving [DATA_FOLDER]
"""

import subprocess
import sys
import time
import timeit
from collections import Counter
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from roadwatch.edge.simulator.fleet import Fleet
from roadwatch.models.driving.standings import ranked_standings
from roadwatch.models.driving.state import KMH_PER_G_SECOND
from roadwatch.models.settings import ResolvedSettings
from roadwatch.readers.column_maps import load_map
from roadwatch.readers.recordings import read_recording
from roadwatch.store.packing import pack
from roadwatch.stream.fleet.monitor import FleetMonitor
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.telemetry.events import Alert, Trip

ROOT = Path(__file__).parents[1]
AGENT = """
import time
import numpy as np
from roadwatch.models.driving.detector import Detector, DrivingSettings, Readings
detector = Detector("fleet", DrivingSettings())
started = time.process_time()
t, noise = np.arange(60_000) / 100, np.random.default_rng(0).normal(0, 0.5, (3, 60_000))
speed = np.where(np.arange(60_000) % 100, np.nan, 50 + 20 * np.sin(t / 5))
drive = Readings.of(1.8e9 + t, "van", speed=speed, accel_x=noise[0] + 1.11 * np.cos(t / 5), accel_y=noise[1],
                    accel_z=noise[2] + 9.81)
began = time.process_time()
for first in range(0, len(drive), 10):
    detector.process(drive[first : first + 10])
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(f"  {(time.process_time() - began) / 6:.2f}% of a core, {peak / 1024:.0f} MB, ready in {started:.2f} s of CPU")
"""


def watch(readings):
    """The last revision of each alert and of each trip."""
    monitor, out = FleetMonitor("fleet", ResolvedSettings()), Outputs()
    monitor.process(Arrivals.on_time(readings), out)
    monitor.finish(sorted(set(readings.device)), out)
    return (list({e.id: e for e in out.events if isinstance(e, kind)}.values()) for kind in (Alert, Trip))


def plain_rule(readings):
    """How often the speed changes by 0.3 g from one row to the next, and the hours of data."""
    fired = hours = 0
    for device in set(readings.device):
        rows = readings[readings.device == device]
        elapsed = np.diff(rows.time)
        over = np.abs(np.diff(rows.column("speed"))) >= 0.3 * KMH_PER_G_SECOND * elapsed
        fired += np.count_nonzero(over[1:] & ~over[:-1])
        hours += elapsed[elapsed < 10].sum() / 3600
    return fired, hours


def ordinary(data):
    print("\nOrdinary driving (target: at most 0.5 manoeuvres an hour; one idling alert in each idle log)")
    for name in ("curitiba", "obd"):
        readings, _ = read_recording([data / name], load_map(ROOT / "examples" / "maps" / f"{name}.toml"))
        alerts, trips = watch(readings)
        driven = readings[np.array([not device.startswith("idle") for device in readings.device])]
        fired, hours = plain_rule(driven)
        harsh = sum(alert.kind.startswith("harsh_") for alert in alerts)
        print(f"  {name}: {harsh / hours:.2f} an hour in {hours:.1f} h (the 0.3 g rule: {fired / hours:.1f})")
        print(
            f"    {len(trips)} trips, {sum(trip.distance_km for trip in trips):.1f} km;",
            dict(Counter(a.kind for a in alerts)),
        )
        if name == "obd":
            print("    idling:", dict(Counter(alert.device for alert in alerts if alert.kind == "idling")))
            continue
        print_scores("1 Hz", alerts, trips)
        print_scores("every 30 s", *watch(readings[readings.time % 30 == 0]))
        for every in (10, 30, 60):
            phases = (readings[readings.time % every == phase] for phase in range(every))
            # Each phase is a vehicle of its own, so that no two trips share an id.
            found = [tuple(watch(replace(own, device=own.device + f"-{n}"))) for n, own in enumerate(phases)]
            pooled = (list(chain(*lists)) for lists in zip(*found, strict=True))
            print_scores(f"every {every} s, all {every} phases pooled", *pooled)


def print_scores(label, alerts, trips):
    for standing in ranked_standings(trips, alerts):
        result = standing.score
        parts = ", ".join(f"{part.name} {part.status if part.value is None else part.value}" for part in result.parts)
        print(f"    {label}, driver {standing.driver}, {standing.distance_km:.1f} km: {result.value} ({parts})")


def worker_cost():
    print("\nThe fleet's monitor with its advisors, by number of simulated vehicles, 10 readings a message")
    for vehicles in (2000, 10_000, 20_000):
        fleet, monitor = Fleet(vehicles), FleetMonitor("fleet", ResolvedSettings())
        by_message = np.arange(10 * vehicles).reshape(10, vehicles).T.ravel()
        spent = count = 0
        for number in range(32):
            readings = fleet.drive(10)[by_message]
            arrivals = Arrivals.on_time(readings)
            began = time.process_time()
            for first in range(0, len(arrivals), 4000):
                monitor.process(arrivals[first : first + 4000], Outputs())
            if number >= 2:  # five whole minutes, after the vehicles have been enrolled
                spent, count = spent + time.process_time() - began, count + len(arrivals)
        size = len(pack(monitor.snapshot()))
        saving = min(timeit.repeat(lambda m=monitor: pack(m.snapshot()), timer=time.process_time, number=1, repeat=3))
        print(
            f"  {vehicles}: {spent / count * 1e6:.2f} µs a reading; {size / 1e6:.0f} MB saved in {saving * 1e3:.0f} ms"
        )
    arrivals = Arrivals.on_time(fleet.drive(1))
    singles = [arrivals[row : row + 1] for row in range(2000)]
    began = time.process_time()
    for single in singles:
        monitor.process(single, Outputs())
    print(f"  a call with one reading: {(time.process_time() - began) / len(singles) * 1e6:.0f} µs")


def main():
    data = Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT.parent / "shared" / "data"
    ordinary(data)
    worker_cost()
    print("\nThe agent's detectors alone at 100 Hz, simulated (the whole agent's target: 5%, 80 MB, 1 s)", flush=True)
    subprocess.run([sys.executable, "-c", AGENT], check=True)


if __name__ == "__main__":
    main()
