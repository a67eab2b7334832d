"""The matcher's accuracy and cost on simulated drives over real extracts, beside Valhalla's on the same drives.

python -m benchmarks.matching SCORER.py EXTRACT... [--seed N] [--without heading] [--valhalla PYTHON]

The scorer, which shares no code with roadwatch, simulates the drives and marks the answers. PYTHON is that of an
environment with `pyvalhalla`, which needs Python 3.12. Cost is CPU time, the best of three runs.
"""

import argparse
import json
import runpy
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from roadwatch.models.roads.matcher import Matcher
from roadwatch.store.road_maps import RoadMaps

BATCH_ROWS = 2048  # as in the worker


def with_roadwatch(network, drives):
    """All vehicles at once, interleaved. Returns the answers as they are given at once and as settled, and the cost."""
    drives = drives.sort_values("time", kind="stable")
    tracks, devices = pd.factorize(drives.device)
    columns = [tracks, *(drives[name].to_numpy(float) for name in ("time", "lat", "lon", "speed", "heading"))]
    batches = [
        [column[first : first + BATCH_ROWS] for column in columns] for first in range(0, len(drives), BATCH_ROWS)
    ]
    seconds = []
    for _ in range(3):
        matcher, started = Matcher(network), time.process_time()
        current, settled = zip(*[matcher.match(*batch) for batch in batches], strict=True)
        last = matcher.finish(np.arange(len(devices)))
        seconds.append(time.process_time() - started)

    def table(matches):
        found = {"time": matches["time"], "device": devices[matches["track"]], "way_id": matches["way_id"]}
        return pd.DataFrame(found).assign(speed_limit=matches["limit"])

    return table(np.concatenate(current)), table(np.concatenate([*settled, last])), min(seconds)


def with_valhalla(python, extract, drives, folder):
    trips = dict(list(drives.groupby("device")))
    shapes = {device: trip[["lat", "lon", "time"]].to_dict("records") for device, trip in trips.items()}
    (folder / "drives.json").write_text(json.dumps(shapes))
    subprocess.run([python, Path(__file__).with_name("matching_valhalla.py"), extract, folder], check=True)
    tables = []
    for device, (answers, seconds) in json.loads((folder / "answers.json").read_text()).items():
        table = pd.DataFrame(answers, columns=["way_id", "speed_limit"]).apply(pd.to_numeric, errors="coerce")
        tables.append(table.assign(time=trips[device].time.to_numpy(), device=device, seconds=seconds / len(table)))
    return pd.concat(tables)


def report(scorer, extract, args, folder):
    truth, maps = scorer["simulate"](extract, args.seed), RoadMaps(folder / "roads")
    network = maps.open(maps.add(extract))
    theirs = with_valhalla(args.valhalla, extract, truth, folder) if args.valhalla else None

    def show(label, drives, answers, seconds=None):
        way, limit, low = 100 * scorer["score"](drives, answers).iloc[0]
        cost = f"{1e6 * seconds / len(drives):8.1f} µs a reading" if seconds else ""
        print(f"    {label:<10} right way {way:5.1f}%  right limit {limit:5.1f}%  too low {low:4.2f}%{cost}")

    for every, drives in truth.groupby("every"):
        print(f"{extract.name}, a reading every {every} s ({len(drives):,} readings)")
        current, settled, seconds = with_roadwatch(network, drives.assign(**dict.fromkeys(args.without, np.nan)))
        show("at once", drives, current)
        show("settled", drives, settled, seconds)
        if theirs is not None:
            their_seconds = theirs.seconds[theirs.device.isin(drives.device)].sum()
            show("Valhalla", drives, theirs, their_seconds)
            print(f"    cost: {seconds / their_seconds:.3f} of Valhalla's (target: 0.1)")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scorer")
    parser.add_argument("extracts", nargs="+", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--without", action="append", choices=["heading", "speed"], default=[])
    parser.add_argument("--valhalla", metavar="PYTHON")
    args = parser.parse_args()
    scorer = runpy.run_path(args.scorer)
    for extract in args.extracts:
        with TemporaryDirectory() as folder:
            report(scorer, extract, args, Path(folder))


if __name__ == "__main__":
    main()
