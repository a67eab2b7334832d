"""Wall time of the commands, on a simulated recording of the usual size and on one ten times as large."""

import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from roadwatch.edge.simulator.fleet import Fleet
from roadwatch.edge.simulator.network import Network
from roadwatch.edge.simulator.region import DUSK
from tests.servers import ROADWATCH

DAY = 86_400


def seconds(folder, *arguments):
    started = time.monotonic()
    subprocess.run([*ROADWATCH, *map(str, arguments)], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - started


def timings(folder, scale):
    fleet, roads = Fleet(20 * scale).drive(3 * 3600), Network(5 * scale, start=DUSK - 14 * DAY).observe(DUSK)
    for name, readings in (("fleet", fleet), ("roads", roads)):
        frame = pd.DataFrame({"time": readings.time, "device": readings.device, **readings.columns})
        frame.to_csv(folder / f"{name}.csv", index=False)
    commands = {
        "inspect fleet.csv": len(fleet),
        "replay fleet.csv --alerts alerts.jsonl": len(fleet),
        "train drivers fleet.csv --models trained": len(fleet),
        "import fleet.csv --group fleet": len(fleet),
        "export readings --group fleet": len(fleet),
        "replay roads.csv --forecasts forecasts.csv": len(roads),
        "train pavement roads.csv --models trained": len(roads),
        "import roads.csv --group roads": len(roads),
        "export forecasts --group roads": len(roads),
        "retrain --group roads": len(roads),
    }
    return {command: (rows, seconds(folder, *command.split())) for command, rows in commands.items()}


if __name__ == "__main__":
    with TemporaryDirectory() as first, TemporaryDirectory() as second:
        print(f"--help: {min(seconds(first, '--help') for _ in range(5)):.2f} s (target 0.3)")
        small, large = timings(Path(first), 1), timings(Path(second), 10)
    for command, (rows, time_taken) in small.items():
        many, longer = large[command]
        print(
            f"{command:<45}{rows:>9,} rows {time_taken:6.1f} s {many:>11,} rows {longer:6.1f} s {many / longer:,.0f}/s"
        )
