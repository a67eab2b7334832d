"""Kills agents, broker, worker and database on a seeded schedule while a simulated fleet drives."""

import random
import time
from collections import Counter

from roadwatch.edge.simulator.fleet import Fleet
from tests.rig import Rig, essentials, write_recording
from tests.servers import influx_server, mosquitto_server, wait_for

# The first rounds are the cases that random single kills would miss. Each kills in order, and restarts in reverse.
OVERLAPS = [("worker", "broker"), ("database", "worker"), ("van", "feed", "broker", "worker", "database")]
PARTS = ("van", "feed", "broker", "worker", "database")


def schedule(kills, seed):
    chance, rounds = random.Random(seed), [*OVERLAPS, *((part,) for part in PARTS)]
    while sum(map(len, rounds)) < kills:
        rounds.append(tuple(chance.sample(PARTS, chance.choice([1, 1, 2, 3]))))
    return [(parts, chance.uniform(0.1, 0.9)) for parts in rounds]


def drill(folder, rounds, driving_s, speed=None):
    """Returns each group's stored readings and alerts, the kills that hit a running process, and repeats on MQTT."""
    folder.mkdir(exist_ok=True)
    recordings = {"van": Fleet(1, seed=1).drive(driving_s), "feed": Fleet(12, seed=2).drive(driving_s)}
    pace = ["--speed", speed] if speed else []
    with (
        mosquitto_server(folder / "mosquitto") as broker,
        influx_server(folder / "influx") as database,
        Rig(folder, broker, database) as rig,
    ):
        parts = {"broker": broker, "database": database, "worker": rig.worker("--clock", "data")}
        listener = rig.listen("alerts")
        for name, readings in recordings.items():
            parts[name] = rig.agent(name, write_recording(folder / f"{name}.jsonl", readings), "--group", name, *pace)
        wait_for(lambda: all(rig.count(name) for name in recordings), "the first readings")
        kills = 0
        for names, pause in rounds:
            time.sleep(pause)
            for name in names:
                kills += parts[name].running
                parts[name].kill()
                time.sleep(pause / 4)
            for name in reversed(names):
                rig.restart(parts[name])
        for name in recordings:
            assert parts[name].process.wait(driving_s + 120) == 0, parts[name].log.read_text()
        rig.wait_until_stored()
        series, stored = rig.series(), {}
        for name in recordings:
            rows = sorted((row["device"], row["time"], row["speed"]) for c in series.readings(name) for row in c.rows())
            assert len(rows) == len(recordings[name])
            stored[name] = rows, essentials(series.alerts(name))
        heard = Counter((alert.id, alert.revision) for alert in listener.alerts())
        return stored, kills, sum(heard.values()) - len(heard)
