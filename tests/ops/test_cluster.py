"""Two workers, one InfluxDB and one console on three nodes of nats-server. The stations and vans are simulated."""

import sqlite3
from contextlib import ExitStack, closing

from roadwatch.edge.simulator.fleet import Fleet
from roadwatch.edge.simulator.network import Network
from roadwatch.edge.simulator.region import DUSK
from roadwatch.testing import replay
from tests.ops.installed import wait_until_ready
from tests.rig import Listener, Rig, essentials, write_recording
from tests.servers import ROADWATCH, Process, free_port, program, wait_for

NIGHT = DUSK + 7 * 3600
NODE = """
server_name: {name}
listen: 127.0.0.1:{port}
jetstream {{ store_dir: store }}
cluster {{ name: roadwatch, listen: "127.0.0.1:{route}", routes: {routes} }}
mqtt {{ listen: "127.0.0.1:{mqtt}", stream_replicas: 3 }}
"""


def cluster(folder):
    routes = [free_port() for _ in range(3)]
    for number, route in enumerate(routes):
        mqtt, others = free_port(), [f"nats://127.0.0.1:{other}" for other in routes if other != route]
        node = Process(
            [program("nats-server"), "-c", "nats.conf"], folder / f"n{number}", mqtt, f"mqtt://127.0.0.1:{mqtt}"
        )
        text = NODE.format(name=f"n{number}", port=free_port(), route=route, routes=others, mqtt=mqtt)
        (node.folder / "nats.conf").write_text(text)
        yield node


def test_ice_crosses_between_workers_and_a_nodes_death_loses_nothing(tmp_path, influx):
    network = Network(4, start=DUSK - 6 * 3600)
    evening, night = network.observe(DUSK), network.observe(NIGHT + 1)
    drive = Fleet(6, start=NIGHT, places=network.places).drive(900)
    with ExitStack() as stack:
        nodes = [stack.enter_context(node) for node in cluster(tmp_path)]
        wait_for(lambda: any("new metadata leader" in n.log.read_text() for n in nodes), "the cluster")

        def start(name, first_node, *arguments, settings=""):
            urls = [f"--broker={node.url}" for node in nodes[first_node:] + nodes[:first_node]]
            process = Process([*ROADWATCH, *arguments, *urls], tmp_path / name)
            (process.folder / "roadwatch.toml").write_text(settings)
            return stack.enter_context(process)

        def worker(group, first_node, settings=""):
            flags = ["--only", "worker", "--group", group, "--clock", "data", "--influx", influx.url]
            settings = f'[worker]\nname = "{group}"\nretrain = false\n{settings}'
            return wait_until_ready(start(group, first_node, "serve", *flags, settings=settings))

        def agent(group, first_node, readings, *flags):
            file = write_recording(tmp_path / f"{group}-{len(readings)}.jsonl", readings)
            return start(f"{group}-agent", first_node, "agent", file, "--group", group, "--device", "feed-1", *flags)

        worker("roads", 1)
        worker("vans", 0, '[groups.vans]\nhazards_from = ["roads"]\n')
        start("console", 0, "serve", "--only", "console", "--influx", influx.url, "--http", f"127.0.0.1:{free_port()}")
        listener = stack.enter_context(closing(Listener(nodes[2].port, "roadwatch/v1/+/+/hazard")))
        rig = stack.enter_context(Rig(tmp_path, influx=influx))
        assert agent("roads", 2, evening).process.wait(120) == 0
        assert agent("roads", 2, night).process.wait(120) == 0
        wait_for(lambda: listener.heard("hazard"), "a hazard")

        vans = agent("vans", 0, drive, "--speed", 100)
        wait_for(lambda: rig.count("vans"), "the first readings")
        nodes[0].kill()  # under the vans' agent, their worker and the console
        assert rig.count("vans") < len(drive)
        assert vans.process.wait(200) == 0
        rig.wait_for_count("vans", len(drive))
        rig.wait_for_count("roads", len(evening) + len(night))

        series, expected = rig.series(), replay(drive, group="vans").alerts
        of_ice = ("ice_ahead", "too_fast_for_conditions")
        assert expected
        wait_for(
            lambda: essentials(a for a in series.alerts("vans") if a.kind not in of_ice) == essentials(expected),
            "the driving alerts",
        )
        stored = {(alert.id, alert.kind) for group in ("vans", "roads") for alert in series.alerts(group)}
        assert {"icing", "ice_ahead"} <= {kind for _, kind in stored}
        with closing(sqlite3.connect(tmp_path / "console/roadwatch-data/console.sqlite")) as console:
            wait_for(lambda: set(console.execute("SELECT id, kind FROM alerts")) == stored, "the console")
