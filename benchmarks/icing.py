"""Forecasts and icing alerts on the public recordings: python -m benchmarks.icing [FOLDER] [--only NAME]

It runs the commands that a user would, and the scorers that come with the recordings, which share no code with
roadwatch. Lithuania: trained until 2022-01-01, then January to March replayed with retraining. Wisconsin: a cold start,
scored from February. Stockholm: the starter model. It takes about ten minutes.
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

MAPS = Path(__file__).parents[1] / "examples" / "maps"
LITHUANIA_MAP = MAPS / "lithuania.toml"
SINCE, UNTIL = "2022-01-01", "2022-04-01"
COLD = "[defaults.pavement]\nretrain_days = 0\n"


def run(what: str, folder: Path, command: str, *arguments: object) -> None:
    """A replay leaves its forecasts and alerts in `folder`."""
    outputs = ("--forecasts", "forecasts.csv", "--alerts", "alerts.jsonl") if command == "replay" else ()
    started, log = time.perf_counter(), folder / "log"
    with log.open("w") as file:
        words = [sys.executable, "-m", "roadwatch", command, *map(str, arguments), *outputs]
        _, status, usage = os.wait4(subprocess.Popen(words, cwd=folder, stdout=file, stderr=file).pid, 0)
    if status:
        sys.exit(log.read_text())
    print(
        f"{what}: {time.perf_counter() - started:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of CPU, "
        f"{usage.ru_maxrss / 1024:.0f} MB",
        flush=True,
    )


def _scored(data: Path, scorer: str, *arguments: object) -> pd.DataFrame:
    command = [sys.executable, str(data.parent / "tools" / scorer), *map(str, arguments), "--json"]
    return pd.DataFrame.from_dict(json.loads(subprocess.check_output(command)), orient="index")


def forecast_scores(data: Path, folder: Path, *options: str) -> pd.DataFrame:
    return _scored(data, "score_forecasts.py", folder / "forecasts.csv", *options).rename_axis("lead h")


def ice_scores(data: Path, folder: Path, *options: object) -> pd.DataFrame:
    scores = _scored(data, "score_ice.py", folder / "forecasts.csv", folder / "alerts.jsonl", *options)
    return scores.astype(object).fillna("")


def lithuania(data: Path, folder: Path) -> None:
    source = (data / "lithuania" / "logs", "--map", LITHUANIA_MAP, "--stations", data / "lithuania" / "stations.csv")
    run("Lithuania, training", folder, "train", "pavement", *source, "--models", "models", "--until", SINCE)
    run("Replay", folder, "replay", *source, "--models", "models", "--since", SINCE, "--until", UNTIL)
    print((folder / "log").read_text(), forecast_scores(data, folder).to_string(), sep="\n")
    print(ice_scores(data, folder).to_string())


def wisconsin(data: Path, folder: Path) -> None:
    table, since = data / "wisconsin" / "readings.csv.gz", "2023-02-01"
    scored = ("--table", table, "--zone", "America/Chicago", "--since", since, "--until", "2023-05-01")
    for how, options in (("with retraining", ()), ("on the starter alone", ("--config", "cold.toml"))):
        run(f"\nWisconsin {how}", folder, "replay", table, "--stations", table.with_name("stations.csv"), *options)
        print(ice_scores(data, folder, *scored).to_string())
        said = pd.read_csv(folder / "forecasts.csv", parse_dates=["issued"])
        said = said[(said["lead_h"] == 24) & (said["issued"] >= since)]
        rows = pd.read_csv(table, parse_dates=["time"])
        truth = rows.assign(time=rows["time"].dt.ceil("h")).groupby(["device", "time"])["surface_temp"].last()
        now, then = (
            truth.reindex(zip(said["station"], said["issued"] + pd.Timedelta(hours=h), strict=True)) for h in (0, 24)
        )
        errors = pd.DataFrame({"roadwatch": said["surface_temp"].array, "no change": now.array}).sub(then.array, axis=0)
        print("MAE at +24 h:", errors.dropna().abs().mean().round(2).to_dict())


def stockholm(data: Path, folder: Path) -> None:
    source = (data / "stockholm", "--map", MAPS / "stockholm.toml", "--since", "2011-02-01", "--until", "2011-05-02")
    run("\nStockholm on the starter alone", folder, "replay", *source, "--config", "cold.toml")
    print(forecast_scores(data, folder, "--stockholm").to_string())


def main() -> None:
    parts = {part.__name__: part for part in (lithuania, wisconsin, stockholm)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data"), help="the public recordings")
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--keep", type=Path, help="a folder to leave the bundle, forecasts and alerts in")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        for name in [arguments.only] if arguments.only else parts:
            folder = (arguments.keep or Path(scratch)) / name
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "cold.toml").write_text(COLD)
            parts[name](arguments.data.resolve(), folder)


if __name__ == "__main__":
    main()
