"""Forecasts and icing alerts on the public recordings, beside their targets: python -m benchmarks.icing [FOLDER]

It runs the commands that a user would. Lithuania: trained until 2022-01-01, then January to March replayed with
retraining. Stockholm: a cold start on the starter model. It takes about a quarter of an hour.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.icing_scores import Truth, episodes_of, score
from roadwatch.readers.column_maps import load_map
from roadwatch.readers.recordings import read_recording

MAPS = Path(__file__).parents[1] / "examples" / "maps"
SINCE, UNTIL = "2022-01-01", "2022-04-01"
MAE_TARGETS = {"1": 0.42, "3": 0.80, "6": 1.20, "12": 1.65, "24": 1.85}


def run(what: str, target: str, folder: Path, *arguments: object) -> None:
    started = time.perf_counter()
    with (folder / "log").open("w") as log:
        command = [sys.executable, "-m", "roadwatch", *map(str, arguments)]
        _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder, stdout=log, stderr=log).pid, 0)
    if status:
        sys.exit((folder / "log").read_text())
    print(
        f"{what}: {time.perf_counter() - started:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of CPU, "
        f"{usage.ru_maxrss / 1024:.0f} MB (target: {target})",
        flush=True,
    )


def forecast_scores(data: Path, forecasts: Path, *options: str) -> pd.DataFrame:
    """By the scorer that comes with the recordings, which shares no code with roadwatch."""
    command = [sys.executable, str(data.parent / "tools" / "score_forecasts.py"), str(forecasts), "--json", *options]
    return pd.DataFrame.from_dict(json.loads(subprocess.check_output(command)), orient="index").rename_axis("lead h")


def lithuania(data: Path, folder: Path) -> None:
    logs, names = data / "lithuania" / "logs", MAPS / "lithuania.toml"
    source = (logs, "--map", names, "--stations", data / "lithuania" / "stations.csv", "--models", "models")
    run("Training", "120 s, 2,048 MB", folder, "train", "pavement", *source, "--until", SINCE)
    outputs = ("--forecasts", "forecasts.csv", "--alerts", "alerts.jsonl")
    run("Replay", "1,200 s, 2,048 MB", folder, "replay", *source, "--since", SINCE, "--until", UNTIL, *outputs)
    print("\nLithuania (targets: csi at 3 h at least 0.65; in_interval 0.77 to 0.83)")
    print(forecast_scores(data, folder / "forecasts.csv").assign(mae_target=MAE_TARGETS).to_string())
    readings, _ = read_recording([logs], load_map(names))
    truth = Truth(readings[readings.time < pd.Timestamp(UNTIL, tz="UTC").timestamp()])
    ours = episodes_of(pd.read_json(folder / "alerts.jsonl", lines=True, dtype={"device": str, "id": str}))
    print("\nIcing alerts (targets: at least 0.90 warned 1 h ahead; at most 0.30 with no freezing)")
    print(score(truth, ours, SINCE).to_string())
    print("\nWet and under 2 °C")
    print(score(truth, truth.simple_rule(), SINCE).to_string())


def stockholm(data: Path, folder: Path) -> None:
    (folder / "cold.toml").write_text("[defaults.pavement]\nretrain_days = 0\n")
    source = (data / "stockholm", "--map", MAPS / "stockholm.toml", "--since", "2011-02-01", "--until", "2011-05-02")
    for how, options in (("on the starter alone", ("--config", "cold.toml")), ("with retraining", ())):
        run(f"\nStockholm {how}", "mae at 3 h 0.65", folder, "replay", *source, *options, "--forecasts", "cold.csv")
        print(forecast_scores(data, folder / "cold.csv", "--stockholm").to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data"), help="the public recordings")
    parser.add_argument("--keep", type=Path, help="a folder to leave the bundle, forecasts and alerts in")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        lithuania(arguments.data.resolve(), folder)
        stockholm(arguments.data.resolve(), folder)


if __name__ == "__main__":
    main()
