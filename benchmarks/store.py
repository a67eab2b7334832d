"""The embedded store: bytes and CPU time for each reading, written as the worker writes them.

It uses only what every release has, so that it can be run in an earlier checkout for comparison.
"""

import argparse
import io
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from roadwatch.app.export import write_csv
from roadwatch.edge.simulator.fleet import Fleet
from roadwatch.edge.simulator.network import Network
from roadwatch.readers.column_maps import load_map
from roadwatch.readers.recordings import read_recording
from roadwatch.settings import Settings
from roadwatch.store.privacy import Privacy
from roadwatch.store.series import open_series
from roadwatch.store.series.base import EARLIEST, LATEST
from roadwatch.telemetry.readings import Readings

ROOT = Path(__file__).parents[1]


def simulated_fleet(vehicles, seconds, seed=12):
    """At 1 Hz, with each vehicle's own jittery milliseconds, and an accelerometer averaged as the agent does it."""
    driven, random = Fleet(vehicles, seed=seed).drive(seconds), np.random.default_rng(seed)
    speed = driven.column("speed").reshape(seconds, vehicles) / 3.6
    forward = np.diff(speed, axis=0, prepend=speed[:1]).ravel()
    x, y, z = random.normal(0, 0.3, (3, len(driven)))
    accelerometer = {"accel_x": (forward + x).round(3), "accel_y": y.round(3), "accel_z": (9.81 + z).round(3)}
    offsets = np.tile(random.uniform(0.05, 0.95, vehicles), seconds) + random.uniform(-0.02, 0.02, len(driven))
    return Readings((driven.time + offsets).round(3), driven.device, driven.columns | accelerometer).in_time_order()


def simulated_stations(stations, days):
    network = Network(stations, interval=600)
    return network.observe(network.time + days * 86400)


def batches(readings, seconds):
    starts = np.flatnonzero(np.diff(readings.time // seconds, prepend=-1))
    return [readings[start:end] for start, end in zip(starts, [*starts[1:], len(readings)], strict=True)]


def cpu_seconds(work, repeats=1):
    def once():
        started = time.process_time()
        work()
        return time.process_time() - started

    return min(once() for _ in range(repeats))


def measure(name, readings, seconds_a_write):
    with TemporaryDirectory() as folder:
        settings, rows = Settings(data=Path(folder)), len(readings)
        writes = batches(Privacy(settings.data).masked_readings("g", readings), seconds_a_write)
        with closing(open_series(settings.store, settings.data)) as series:
            writing = cpu_seconds(lambda: [series.write("g", batch) for batch in writes])
            page = cpu_seconds(lambda: Readings.concat(list(series.readings("g", readings.device[0]))), 5)
        size = sum(file.stat().st_size for file in settings.data.glob("series.sqlite*"))
        export = cpu_seconds(lambda: write_csv(settings, "readings", io.StringIO(), "g", None, (EARLIEST, LATEST)))
    print(
        f"{name}: {rows:,} readings, {size / rows:.1f} bytes each (target 35 for a vehicle), "
        f"write {writing / rows * 1e6:.1f} µs, export {export / rows * 1e6:.1f} µs, one device {page * 1e3:.1f} ms",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared" / "data")
    parser.add_argument("--minutes", type=int, default=30)
    options = parser.parse_args()
    fleet = simulated_fleet(200, options.minutes * 60)
    measure("200 simulated vehicles, every 0.5 s", fleet, 0.5)
    measure("the same, every 10 s", fleet, 10)
    measure("the same, at once", fleet, LATEST)
    measure("50 simulated stations for a week, every 10 min", simulated_stations(50, 7), 600)
    if (options.data / "curitiba").exists():
        trips, _ = read_recording([options.data / "curitiba"], load_map(ROOT / "examples" / "maps" / "curitiba.toml"))
        measure("Curitiba, every 0.5 s", trips.in_time_order(), 0.5)
