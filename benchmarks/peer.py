"""roadwatch beside Node-RED, on the same simulated readings from 2,000 vehicles and 200 stations.

Each gets a new Mosquitto and InfluxDB, a warm-up, and then the measured readings as fast as the broker takes them
(or at --rate). roadwatch runs `serve` with its defaults, console included. A reading counts once InfluxDB has it.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import load
from benchmarks.node_red import node_red
from tests.rig import Rig
from tests.servers import influx_server, mosquitto_server

# The form that roadwatch gets, readings a message, fields, seconds of driving, and the target for the CPU ratio.
CASES = [
    ("agent", 100, 5, 600, 0.5),
    ("agent", 100, 10, 600, 0.5),
    ("agent", 10, 5, 300, 0.75),
    ("plain", 100, 5, 600, 1.0),
    ("plain", 100, 10, 600, 1.0),
    ("plain", 1, 5, 60, 1.5),
    ("plain", 1, 10, 60, 1.5),
    ("compact", 100, 5, 600, 0.5),
    ("compact", 100, 10, 600, 0.5),
    ("compact", 10, 5, 300, 0.75),
]


def measure(models, form, size, fields, seconds, rate):
    """CPU in µs a reading, and readings a second. With no models, of the peer."""
    warm_up = max(size, seconds // 6)
    traffic = load.Traffic(2000, 200, int(time.time()) - warm_up - seconds, size, fields, form)
    first, measured = traffic.next(warm_up), traffic.next(seconds)
    with (
        TemporaryDirectory() as name,
        mosquitto_server(Path(name) / "mosquitto", load.NO_DROPS) as broker,
        influx_server(Path(name) / "influx") as influx,
        Rig(Path(name), broker, influx, load.SETTINGS) as rig,
    ):
        if models:
            process = rig.worker("--models", models, only=None)
        else:
            process = node_red(Path(name) / "peer", broker, influx)
            rig.callback(process.kill)
        session = load.connect(broker)
        before = load.publish(session, first)
        load.wait_until_stored(influx, before)
        time.sleep(2)
        cpu, started = load.cpu_seconds(process), time.monotonic()
        readings = load.publish(session, measured, rate)
        ended = load.wait_until_stored(influx, before + readings)
        return (load.cpu_seconds(process) - cpu) / readings * 1e6, readings / (ended - started)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", type=int, help="their numbers, from 0; all by default")
    parser.add_argument("--rate", type=float, help="readings a second")
    options = parser.parse_args()
    print("form    a message  fields  ours µs  peer µs  ratio  target   ours /s   peer /s")
    with TemporaryDirectory() as folder:
        models, peers = load.train_trees(Path(folder)), {}
        for form, size, fields, seconds, target in [CASES[number] for number in options.cases] or CASES:
            ours = measure(models, form, size, fields, seconds, options.rate)
            if (size, fields) not in peers:
                peers[size, fields] = measure(None, "plain", size, fields, seconds, options.rate)
            peer = peers[size, fields]
            costs = f"{ours[0]:8.2f} {peer[0]:8.2f} {ours[0] / peer[0]:6.2f} {target:7.2f}"
            print(f"{form:<7} {size:9} {fields:7} {costs} {ours[1]:9,.0f} {peer[1]:9,.0f}", flush=True)


if __name__ == "__main__":
    main()
