"""Reading speed and memory, beside pandas: python -m benchmarks.readers [--data FOLDER]

The files are simulated, at a usual size and ten times that; then come the public Lithuanian recordings. pandas does
the same job less the checks: parse the file and its times, sort, and drop repeats. Times are CPU seconds on one core,
the best of three, and each reader runs in a process of its own so that its peak memory is its own.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from roadwatch.readers.column_maps import load_map
from roadwatch.readers.convert import convert_rows
from roadwatch.readers.recordings import read_recording
from roadwatch.telemetry.cleaning import clean

ROOT = Path(__file__).parents[1]
START = 1_700_000_000
DAY_FIRST = "%d/%m/%Y %H:%M:%S"
LOCAL_MAP = f'timezone = "America/Sao_Paulo"\ndecimal = ","\n[time]\nformat = "{DAY_FIRST}"\n'
LIVE_STREAM = """
import resource, time
from roadwatch.readers.streams import LineReader
from roadwatch.readers.column_maps import load_map
reader, started = LineReader(load_map(None), "cab"), time.process_time()
reader.feed("time,accel_x,accel_y,accel_z\\n")
for batch in range(600):
    reader.feed("".join(f"{1.7e9 + batch / 10 + i / 100:.2f},{i / 7:.3f},0.{batch},9.8{i}\\n" for i in range(10)))
share, peak = (time.process_time() - started) / 60, int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
print(f"starts in {started:.2f} s, takes {share:.2%} of a core and {peak / 1024:.0f} MB")
"""


def fleet(rows):
    """200 vehicles at 1 Hz."""
    random = np.random.default_rng(0)
    seconds = START + np.arange(rows) // 200
    return {
        "time": np.char.add(seconds.astype("datetime64[s]").astype(str), "Z"),
        "device": np.char.add("bus-", (np.arange(rows) % 200).astype(str)),
        "lat": random.uniform(54, 56, rows).round(6),
        "lon": random.uniform(22, 26, rows).round(6),
        "speed": random.uniform(0, 110, rows).round(1),
        "heading": random.uniform(0, 360, rows).round(1),
        "speed_limit": random.choice([50, 70, 90], rows),
        "rpm": random.integers(700, 4000, rows),
    }


def write_files(folder, rows):
    import pandas as pd

    frame = pd.DataFrame(fleet(rows))
    frame.to_csv(folder / "plain.csv", index=False)
    frame.to_json(folder / "plain.jsonl", orient="records", lines=True)
    frame["time"] = pd.to_datetime(frame["time"])
    frame.to_parquet(folder / "plain.parquet")
    frame.to_csv(folder / "local.csv", index=False, sep=";", decimal=",", date_format=DAY_FIRST)
    (folder / "local.toml").write_text(LOCAL_MAP)


def with_roadwatch(path, map_path):
    return len(read_recording([path], load_map(map_path))[0])


def with_pandas(path, map_path):
    import pandas as pd

    keys = ["time", "device"]
    if path.is_dir():
        keys = ["timestamp", "station_UID"]
        frame = pd.concat(pd.read_csv(file, low_memory=False) for file in sorted(path.iterdir()))
        frame[keys[0]] = pd.to_datetime(frame[keys[0]]).dt.tz_localize("Europe/Vilnius", "NaT", "NaT")
    elif map_path:
        frame = pd.read_csv(path, sep=";", decimal=",")
        frame["time"] = pd.to_datetime(frame["time"], format=DAY_FIRST).dt.tz_localize("America/Sao_Paulo")
    else:
        readers = {".csv": pd.read_csv, ".parquet": pd.read_parquet, ".jsonl": lambda p: pd.read_json(p, lines=True)}
        frame = readers[path.suffix](path)
        frame["time"] = pd.to_datetime(frame["time"])
    return len(frame.sort_values(keys).drop_duplicates(keys))


def best_of_three(function, *arguments):
    """Its result, CPU seconds, and this process's peak megabytes."""
    seconds = []
    for _ in range(3):
        started = time.process_time()
        result = function(*arguments)
        seconds.append(time.process_time() - started)
    return result, min(seconds), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def apart(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def compare(label, path, map_path=None):
    (rows, ours, our_peak), (_, theirs, their_peak) = (
        apart(best_of_three, reader, path, map_path) for reader in (with_roadwatch, with_pandas)
    )
    print(
        f"{label:<28}{rows:>10,}{rows / ours:>12,.0f}{our_peak:>7.0f}{rows / theirs:>12,.0f}{their_peak:>7.0f}"
        f"{theirs / ours:>7.1f}",
        flush=True,
    )


def messages():
    columns = {name: column.tolist() for name, column in fleet(5000).items()}
    iso = json.loads(json.dumps([dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]))
    epoch = [row | {"time": datetime.fromisoformat(row["time"]).astimezone(UTC).timestamp()} for row in iso]
    traccar = [
        {
            "device": {"uniqueId": row["device"]},
            "position": {"fixTime": row["time"], "deviceTime": row["time"], "valid": True, "outdated": False}
            | {"latitude": row["lat"], "longitude": row["lon"], "speed": row["speed"] / 2, "course": row["heading"]}
            | {"attributes": {"ignition": True}},
        }
        for row in iso
    ]
    own, devices = load_map(None), columns["device"]
    print("\nMessages, in µs a row (the aim for plain JSON is 1 to 2)")
    for label, rows, map in (("epoch", epoch, own), ("ISO 8601", iso, own), ("Traccar", traccar, load_map("traccar"))):
        costs = (best_of_three(convert_rows, rows[:n], map, devices[:n])[1] / n * 1e6 for n in (5000, 500, 1))
        print(f"  {label:<9}", "{:.2f} in calls of 5,000; {:.2f} in calls of 500; {:.0f} alone".format(*costs))
    print(f"  clean     {best_of_three(clean, convert_rows(epoch, own)[0])[1] / 5000 * 1e6:.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared" / "data")
    lithuania = parser.parse_args().data / "lithuania" / "logs"
    print(f"{'':<28}{'rows':>10}{'our rows/s':>12}{'MB':>7}{'pandas':>12}{'MB':>7}{'ratio':>7}")
    for rows in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            apart(write_files, folder, rows)
            compare("CSV (aim: 1,000,000/s)", folder / "plain.csv")
            compare("CSV, local and day first", folder / "local.csv", folder / "local.toml")
            compare("JSON Lines", folder / "plain.jsonl")
            compare("Parquet", folder / "plain.parquet")
    if lithuania.is_dir():
        compare("Lithuania (aim: under 1 GB)", lithuania, ROOT / "examples" / "maps" / "lithuania.toml")
    messages()
    live = subprocess.run([sys.executable, "-c", LIVE_STREAM], capture_output=True, text=True, check=True)
    print(f"\nA live 100 Hz stream in pieces of 0.1 s {live.stdout}", end="")


if __name__ == "__main__":
    main()
