"""docker-compose.yml with no Docker engine: its commands, variables and files, on the programs installed here.

InfluxDB 1 stands in for 2, with the same two users. Grafana is not run, but its dashboards' queries are.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import requests
import yaml

from roadwatch.edge.simulator.fleet import Fleet
from roadwatch.edge.simulator.network import Network
from roadwatch.edge.simulator.region import DUSK
from roadwatch.store.bundles import Bundles
from tests.ops.installed import Site, wait_until_ready
from tests.rig import write_recording
from tests.servers import ROADWATCH, Process, free_port, influx_server, program, wait_for

ROOT = Path(__file__).parents[2]
PROGRAMS = {"python": [sys.executable], "roadwatch": ROADWATCH}


def compose_config(folder):
    shutil.copy(ROOT / "docker-compose.yml", folder)
    shutil.copytree(ROOT / "deploy", folder / "deploy")
    command = [program("docker-compose"), "--profile", "demo", "config"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("compose"), "--compose") as site:
        done = compose_config(site.folder)
        assert done.returncode == 0, done.stderr
        site.services = yaml.safe_load(done.stdout)["services"]
        yield site


def test_nothing_starts_before_init_has_made_passwords(tmp_path):
    assert compose_config(tmp_path).returncode


def test_every_service_is_pinned_checked_and_unprivileged(site):
    assert set(site.services) == {"mosquitto", "influxdb", "worker", "trainer", "grafana", "demo"}
    image_user = re.search(r"^USER (\d+)", (ROOT / "deploy/Dockerfile").read_text(), re.M)[1]
    for service in site.services.values():
        assert "build" in service or re.search(r":\d+\.\d+\.\d+$", service["image"])
        assert service["healthcheck"]["test"]
        assert service.get("user", image_user).partition(":")[0] not in ("0", "root")
    assert "ports" not in site.services["influxdb"]
    assert "127.0.0.1" in str(site.services["grafana"]["ports"])
    assert all(source.exists() for service in site.services.values() for source, _ in mounts(service))


def mounts(service):
    for volume in service.get("volumes", []):
        source, target = volume.split(":")[:2] if isinstance(volume, str) else (volume["source"], volume["target"])
        if source.startswith("/"):
            yield Path(source), Path(target)


class Container:
    """A folder that holds only the service's mounts, with the other services' addresses moved to loopback."""

    def __init__(self, site, name, addresses):
        service = json.dumps(site.services[name])
        for inside, here in addresses.items():
            service = service.replace(inside, here)
        self.service, root = json.loads(service), site.folder / "containers" / name
        for source, target in mounts(self.service):
            (link := root / target.relative_to("/")).parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(source)
        self.folder = root / self.service.get("working_dir", "/site")[1:]
        self.env = os.environ | self.service.get("environment", {})

    def process(self, **env):
        first, *rest = self.service["command"]
        command = [*ROADWATCH, first] if "build" in self.service else [program(first)]
        return Process([*command, *rest], self.folder, env=self.env | env)

    def is_healthy(self):
        _, first, *rest = self.service["healthcheck"]["test"]
        command = [*(PROGRAMS.get(first) or [program(first)]), *rest]
        return subprocess.run(command, cwd=self.folder, env=self.env, capture_output=True).returncode == 0


def test_the_services_run_natively_and_every_dashboard_query_finds_data(site):
    influx, http = influx_server(site.folder / "influx"), free_port()
    influx.env = os.environ | {"INFLUXDB_HTTP_AUTH_ENABLED": "true"}
    site.enter_context(influx)

    def query(text, *login):
        answer = requests.post(f"{influx.url}/query", {"q": text, "db": "roadwatch"}, auth=login or None)
        assert "error" not in answer.text, answer.text
        return answer.json()["results"][0].get("series")

    variables = site.services["influxdb"]["environment"]
    query("CREATE USER admin WITH PASSWORD 'admin' WITH ALL PRIVILEGES")
    query("CREATE DATABASE roadwatch", "admin", "admin")
    for user, right in (("worker", "ALL"), ("grafana", "READ")):
        password = variables[f"{user.upper()}_PASSWORD"]
        query(f"CREATE USER {user} WITH PASSWORD '{password}'; GRANT {right} ON roadwatch TO {user}", "admin", "admin")

    site.run("device", "add", "feed-1", "--group", "g")
    addresses = {"//mosquitto:": "//127.0.0.1:", "http://influxdb:8086": influx.url, ":8080": f":{http}"}
    broker, worker, trainer = (Container(site, name, addresses) for name in ("mosquitto", "worker", "trainer"))
    mosquitto = broker.process()
    if os.geteuid() == 0:  # what `user:` does
        uid, gid = broker.service["user"].split(":")
        mosquitto.command[:0] = ["setpriv", f"--reuid={uid}", f"--regid={gid}", "--clear-groups"]
    assert not broker.is_healthy()
    site.enter_context(mosquitto)
    wait_for(broker.is_healthy, "the broker")
    assert not worker.is_healthy()
    serve = worker.process(ROADWATCH_CONSOLE__HTTP=f"127.0.0.1:{http}", ROADWATCH_WORKER__CLOCK="data")
    wait_until_ready(site.enter_context(serve))
    wait_for(worker.is_healthy, "the console")

    network, night = Network(2, start=DUSK - 3 * 3600), DUSK + 7 * 3600
    for readings in (network.observe(night), Fleet(3, start=night, seed=3).drive(900)):
        file = write_recording(site.folder / f"{len(readings)}.jsonl", readings)
        site.run("agent", file, "--group", "g", "--device", "feed-1", folder=site.issued("g.feed-1"))

    source = yaml.safe_load((ROOT / "deploy/grafana/provisioning/datasources/influxdb.yml").read_text())["datasources"][
        0
    ]
    login = source["user"], site.services["grafana"]["environment"][source["secureJsonData"]["password"][1:]]
    span = f"time > {DUSK - 86400:.0f}s AND time < {DUSK + 86400:.0f}s"
    for name, device in (("roads", "station-01"), ("fleet", "van-01")):
        dashboard = json.loads((ROOT / f"deploy/grafana/dashboards/{name}.json").read_text())
        assert {panel["datasource"]["uid"] for panel in dashboard["panels"]} == {source["uid"]}
        for target in dashboard["templating"]["list"] + [t for p in dashboard["panels"] for t in p["targets"]]:
            text = target["query"]
            for macro, value in {"$timeFilter": span, "$__interval": "10m", "$group": "g", "$device": device}.items():
                text = text.replace(macro, value)
            wait_for(lambda text=text: query(text, *login), text, seconds=30)

    bundles = Bundles(site.folder / "roadwatch-data/models")
    bundles.mark_due("pavement", "g")
    retraining = site.enter_context(trainer.process())
    wait_for(lambda: not bundles.due("pavement"), "the trainer")
    assert "no readings" not in retraining.log.read_text()
    assert retraining.running
    assert trainer.is_healthy()
