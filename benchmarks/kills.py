"""`kill -9` of agents, Mosquitto, the worker and InfluxDB, compared with an undisturbed run. The fleet is simulated."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.faults.drill import drill, schedule

SPEED = 20
SECONDS_A_KILL = 2  # long enough that the agents are still sending at the last kill

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    driving_s = options.kills * SECONDS_A_KILL * SPEED
    with TemporaryDirectory() as folder:
        calm, _, _ = drill(Path(folder) / "calm", [], driving_s)
        killed, kills, repeats = drill(Path(folder) / "killed", schedule(options.kills, options.seed), driving_s, SPEED)
    print(f"{kills} kills; {repeats} alert messages were repeated on MQTT")
    for group, (rows, alerts) in calm.items():
        lost, changed = len(set(rows) - set(killed[group][0])), len(set(alerts) ^ set(killed[group][1]))
        print(f"{group}: {lost} of {len(rows):,} readings lost, {changed} of {len(alerts):,} alerts differ")
