"""Rebuilds the starter model: `python -m roadwatch.trainer.pavement_starter [FOLDER]`, from a checkout."""

import argparse
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from roadwatch.models.bundle import REPORT_FILE, Bundle
from roadwatch.models.pavement.model import STARTER_FOLDER, PavementModel
from roadwatch.models.settings import GroupSettings
from roadwatch.readers.column_maps import load_map
from roadwatch.readers.recordings import read_recording
from roadwatch.readers.stations import read_stations
from roadwatch.store.bundles import load_bundle, save_bundle
from roadwatch.telemetry.readings import Readings
from roadwatch.trainer.pavement.cases import gather
from roadwatch.trainer.pavement.factors import NEIGHBOUR_SCORE, WEATHER_SCORE, fit_factors
from roadwatch.trainer.pavement.training import train

UNTIL = datetime(2022, 1, 1, tzinfo=UTC)  # the months after are kept for scoring


def _with_new_estimator(readings: Readings) -> Bundle:
    starter, factors = load_bundle(STARTER_FOLDER), fit_factors(gather(readings)[1], {})
    files = replace(PavementModel.of(starter), estimator=factors.estimator).to_files()
    kept = [score for score in starter.scores if score.name not in (WEATHER_SCORE, NEIGHBOUR_SCORE)]
    return replace(starter, scores=kept + factors.scores, files=files)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data"), help="the public recordings")
    parser.add_argument("--estimator", action="store_true", help="rebuild only the surface estimator")
    arguments = parser.parse_args()
    folder = arguments.data / "lithuania"
    names = load_map(Path("examples/maps/lithuania.toml"))
    readings, _ = read_recording([folder / "logs"], names, stations=read_stations(folder / "stations.csv", names))
    readings = readings[readings.time < UNTIL.timestamp()]
    bundle = _with_new_estimator(readings) if arguments.estimator else train(readings, GroupSettings(), is_starter=True)
    files = {name: content for name, content in bundle.files.items() if name != REPORT_FILE}
    for stale in STARTER_FOLDER.glob("*.gz"):
        stale.unlink()
    save_bundle(replace(bundle, files=files), STARTER_FOLDER)
    for score in bundle.scores:
        print(f"{score.name}: {score.value:.2f}; {score.baseline_name} {score.baseline:.2f}")
    print(f"{sum(map(len, files.values())) / 1e6:.1f} MB in {STARTER_FOLDER}")


if __name__ == "__main__":
    main()
