"""`serve` under simulated load: latency, memory, cost by fleet size, and a soak. Mosquitto and InfluxDB are real."""

import argparse
import json
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import load
from roadwatch.telemetry.readings import Readings
from tests.rig import Listener, Rig
from tests.servers import influx_server, mosquitto_server


@contextmanager
def serving():
    with (
        TemporaryDirectory() as name,
        mosquitto_server(Path(name) / "mosquitto", load.NO_DROPS) as broker,
        influx_server(Path(name) / "influx") as influx,
        Rig(Path(name), broker, influx, load.SETTINGS) as rig,
    ):
        models, started = load.train_trees(Path(name)), time.monotonic()
        process = rig.worker("--models", models, only=None)
        print(f"serve was ready in {time.monotonic() - started:.1f} s")
        yield rig, process, load.connect(broker)


def latency(seconds=60):
    """10,000 vehicles at 1 Hz in messages of 10, and a collision-avoidance alert ten times a second."""
    traffic = load.Traffic(10_000, 200, int(time.time()) - 2 * seconds - 120, 10, 10, "agent")
    first, messages = traffic.next(20), traffic.next(seconds)
    with serving() as (rig, _, session):
        load.wait_until_stored(rig.influx, load.publish(session, first))
        listener, sent, heard = Listener(rig.port, "roadwatch/v1/fleet/probe/alerts"), {}, {}
        listener.client.on_message = lambda _, __, m: heard.setdefault(
            json.loads(m.payload)["detail"], time.monotonic()
        )

        def with_probes():
            for number, message in enumerate(messages):
                yield message
                if number % 100 == 0:
                    probe = traffic.message(
                        "fleet", Readings.of(time.time(), "probe", speed=40, adas_alert=f"P{number}")
                    )
                    yield probe
                    sent[f"P{number}"] = time.monotonic()

        load.publish(session, with_probes(), rate=10_000)
        time.sleep(3)
        delays = [(heard[name] - at) * 1000 for name, at in sent.items()]
        p50, p99 = np.percentile(delays, [50, 99])
        print(f"publish to alert: median {p50:.0f} ms, p99 {p99:.0f} ms (target 250), n={len(delays)}")


def cost(vehicles, stations, seconds):
    traffic = load.Traffic(vehicles, stations, int(time.time()) - seconds - 60, 10, 10, "agent")
    first, messages = traffic.next(60), traffic.next(seconds)
    with serving() as (rig, process, session):
        before = load.publish(session, first, rate=40_000)
        load.wait_until_stored(rig.influx, before)
        cpu = load.cpu_seconds(process)
        readings = load.publish(session, messages, rate=20_000)
        load.wait_until_stored(rig.influx, before + readings)
        micros = (load.cpu_seconds(process) - cpu) / readings * 1e6
        print(
            f"{vehicles:,} vehicles, {stations:,} stations: {micros:.1f} µs a reading, {load.megabytes(process):.0f} MB"
        )
        return micros


def scale():
    small = cost(2_000, 200, 300)
    cost(10_000, 1_000, 60)
    print(f"cost at 20,000 over cost at 2,000: {cost(20_000, 200, 30) / small:.2f} (target 1.5; memory target 600 MB)")


def soak(minutes, rate):
    """2,000 vehicles whose past is sent faster than it happened."""
    seconds = int(minutes * 60 * rate / 2000)
    traffic, total = load.Traffic(2000, 200, int(time.time()) - seconds, 100, 10, "agent"), 0
    with serving() as (rig, process, session):
        started, reported = time.monotonic(), 0
        while total < seconds * 2000:
            messages = traffic.next(100)
            spare = max(started + (total + 200_000) / rate - time.monotonic(), 0.1)
            total += load.publish(session, messages, rate=200_000 / spare)
            if (minute := int((time.monotonic() - started) / 60)) > reported:
                reported, disk = minute, sum(file.stat().st_size for file in rig.data.glob("journal*")) / 1e6
                print(
                    f"minute {minute}: {total:,} readings, {load.megabytes(process):.0f} MB, journal {disk:.0f} MB",
                    flush=True,
                )
        load.wait_until_stored(rig.influx, total)
        print(f"all {total:,} readings are in InfluxDB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["latency", "scale", "soak"])
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--rate", type=float, default=50_000, help="readings a second in the soak")
    options = parser.parse_args()
    {"latency": latency, "scale": scale, "soak": lambda: soak(options.minutes, options.rate)}[options.what]()
