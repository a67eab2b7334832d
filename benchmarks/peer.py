"""roadwatch beside Node-RED, on the same simulated readings from 2,000 vehicles and 200 stations.

Each gets a new Mosquitto and InfluxDB, a warm-up, and then the measured readings as fast as the broker takes them
(or at --rate). roadwatch runs `serve` with its defaults, console included. A reading counts once InfluxDB has it.
With --osm the vehicles drive on that extract's roads and send no limit, and roadwatch has the extract as its road map.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks import load
from benchmarks.node_red import node_red
from benchmarks.road_traffic import FleetOnRoads
from roadwatch.models.roads.network import RoadNetwork
from roadwatch.store.road_maps import RoadMaps
from tests.rig import Rig
from tests.servers import influx_server, mosquitto_server, wait_for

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


class Osm(NamedTuple):
    extract: Path
    network: RoadNetwork


def measure(models, form, size, fields, seconds, rate, osm):
    """CPU in µs a reading, and readings a second. With no models, of the peer."""
    warm_up = max(size, seconds // 6)
    traffic = load.Traffic(2000, 200, int(time.time()) - warm_up - seconds, size, fields, form)
    if osm:
        traffic.fleet = FleetOnRoads(traffic.fleet, osm.network, warm_up + seconds)
        traffic.fields = [name.replace("speed_limit", "accuracy") for name in traffic.fields]
    first, measured = traffic.next(warm_up), traffic.next(seconds)
    with (
        TemporaryDirectory() as name,
        mosquitto_server(Path(name) / "mosquitto", load.NO_DROPS) as broker,
        influx_server(Path(name) / "influx") as influx,
        Rig(Path(name), broker, influx, load.SETTINGS) as rig,
    ):
        if models:
            process = rig.worker("--models", models, *(["--osm", osm.extract] if osm else []), only=None)
            if osm:
                wait_for(lambda: f"{osm.extract} has been read" in process.log.read_text(), "the road map", 600)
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
    parser.add_argument("--osm", type=Path, metavar="EXTRACT", help="turn the road map on")
    options = parser.parse_args()
    print("form    a message  fields  ours µs  peer µs  ratio  target   ours /s   peer /s")
    with TemporaryDirectory() as folder:
        models, peers = load.train_trees(Path(folder)), {}
        maps = RoadMaps(Path(folder) / "roads")
        osm = options.osm and Osm(options.osm.absolute(), maps.open(maps.add(options.osm)))
        for form, size, fields, seconds, target in [CASES[number] for number in options.cases] or CASES:
            ours = measure(models, form, size, fields, seconds, options.rate, osm)
            if (size, fields) not in peers:
                peers[size, fields] = measure(None, "plain", size, fields, seconds, options.rate, osm)
            peer = peers[size, fields]
            target = 1.0 if osm else target
            costs = f"{ours[0]:8.2f} {peer[0]:8.2f} {ours[0] / peer[0]:6.2f} {target:7.2f}"
            print(f"{form:<7} {size:9} {fields:7} {costs} {ours[1]:9,.0f} {peer[1]:9,.0f}", flush=True)


if __name__ == "__main__":
    main()
