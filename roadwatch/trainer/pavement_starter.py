"""Rebuilds the starter model: `python -m roadwatch.trainer.pavement_starter [FOLDER]`, from a checkout."""

import argparse
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from roadwatch.models.bundle import REPORT_FILE
from roadwatch.models.pavement.model import STARTER_FOLDER
from roadwatch.models.settings import GroupSettings
from roadwatch.readers.column_maps import load_map
from roadwatch.readers.recordings import read_recording
from roadwatch.readers.stations import read_stations
from roadwatch.store.bundles import save_bundle
from roadwatch.trainer.pavement.training import train

UNTIL = datetime(2022, 1, 1, tzinfo=UTC)  # the months after are kept for scoring


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data"), help="the public recordings")
    folder = parser.parse_args().data / "lithuania"
    names = load_map(Path("examples/maps/lithuania.toml"))
    readings, _ = read_recording([folder / "logs"], names, stations=read_stations(folder / "stations.csv", names))
    bundle = train(readings[readings.time < UNTIL.timestamp()], GroupSettings())
    files = {name: content for name, content in bundle.files.items() if name != REPORT_FILE}
    for stale in STARTER_FOLDER.glob("*.gz"):
        stale.unlink()
    save_bundle(replace(bundle, files=files), STARTER_FOLDER)
    for score in bundle.scores:
        print(f"{score.name}: {score.value:.2f}; {score.baseline_name} {score.baseline:.2f}")
    print(f"{sum(map(len, files.values())) / 1e6:.1f} MB in {STARTER_FOLDER}")


if __name__ == "__main__":
    main()
