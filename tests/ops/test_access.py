"""The very configuration that `roadwatch init` writes, on a real Mosquitto."""

import json
import os
import socket
import subprocess
import time
from contextlib import closing
from typing import get_args

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from roadwatch.broker.session import Session
from roadwatch.broker.settings import BrokerSettings
from roadwatch.broker.topics import Channel
from roadwatch.edge.simulator.fleet import Fleet
from roadwatch.store.series.embedded import EmbeddedSeries
from tests.ops.installed import Site, User
from tests.rig import write_recording
from tests.servers import ROADWATCH, Process, program, wait_for

PLACES = ["vans/van-01", "vans/van-02", "vans/feed-1", "roads/van-01", "_workers/worker", "_workers/vans-north"]
TOPICS = [f"{place}/{channel}" for place in PLACES for channel in get_args(Channel)]
LAST = "vans/van-01/last"


def at(places, *channels):
    return {f"{place}/{channel}" for place in places for channel in channels}


RIGHTS = {  # what each may write, and read
    "vans.van-01": (at(PLACES[:1], "batch", "telemetry", "status"), at(PLACES[:1], "ack", "alerts", "forecast")),
    "vans.feed-1": (at(PLACES[2:3], "batch", "telemetry", "status"), at(PLACES[2:3], "ack")),
    "vans.office": (set(), at(PLACES[:3], "alerts", "forecast")),
    "vans.north": (
        at(PLACES[:3], *get_args(Channel)) | at(PLACES[5:], "events", "claim", "probe"),
        at(PLACES[:3], *get_args(Channel))
        | at(PLACES, "hazard")
        | at(PLACES[4:], "claim")
        | at(PLACES[5:], "events-ack", "probe"),
    ),
    "console": (at(PLACES[4:], "events-ack"), at(PLACES[4:], "events")),
    "doctor": (set(), at(PLACES[4:], "events")),
    "reader": (set(), set(TOPICS)),
}


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site")) as site:
        site.run("device", "add", "van-01", "feed-1", "--group", "vans")
        site.run("device", "add", "office", "--group", "vans", "--role", "subscriber")
        site.run("device", "add", "north", "--group", "vans", "--role", "worker")
        site.broker = site.start_broker()
        yield site


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path) as site:
        yield site


def settle(worker):
    """Once the worker has heard its own message, it has heard all that the broker took before."""
    worker.publish(LAST)
    wait_for(lambda: LAST in worker.heard, "the last message")
    heard, worker.heard = set(worker.heard) - {LAST}, []
    return heard


@pytest.mark.parametrize("username", RIGHTS)
def test_a_login_writes_and_reads_only_what_is_its_own(shared_site, username):
    writable, readable = RIGHTS[username]
    worker, user = shared_site.user("worker"), shared_site.user(username)
    for topic in TOPICS:
        user.publish(topic)
    assert settle(worker) == writable

    user = shared_site.user(username)
    for topic in TOPICS:
        worker.publish(topic)
    worker.publish(last := min(readable))
    wait_for(lambda: user.heard.count(last) == 2, "the last message")
    assert set(user.heard) == readable


def test_a_will_forges_nothing(shared_site):
    worker = shared_site.user("worker")
    forged = ["vans/van-02/ack", "vans/van-01/ack", "vans/van-01/hazard", "_workers/worker/events", "vans/van-02/batch"]
    for will in [*forged, "vans/van-01/status"]:
        device = shared_site.user("vans.van-01", will=will)
        device.client.socket().shutdown(socket.SHUT_RDWR)
        assert device.gone.wait(60)
    wait_for(lambda: worker.heard, "the one will that is allowed")
    assert settle(worker) == {"vans/van-01/status"}


@pytest.mark.parametrize("username", ["vans.van-01", "reader"])
def test_the_workers_client_id_does_not_take_over_its_session(shared_site, username):
    worker = shared_site.user("worker", client_id="roadwatch-worker")
    for client_id in ("roadwatch-worker", "worker"):
        shared_site.user(username, client_id=client_id)
    assert settle(worker) == set()
    assert not worker.gone.is_set()


def test_nobody_gets_in_without_a_password_and_tls(shared_site):
    for username, password in [(None, None), ("worker", None), ("worker", shared_site.password("reader"))]:
        assert User(shared_site, username, password).verdict.is_failure
    login = ["-u", "reader", "-P", shared_site.password("reader")]
    plain = ["mosquitto_pub", "-h", "127.0.0.1", "-p", str(shared_site.port), *login, "-t", "a", "-m", "b"]
    assert subprocess.run(plain, capture_output=True, timeout=60).returncode


def test_a_running_broker_follows_adding_revoking_and_renewing(site):
    broker = site.start_broker()
    wait_for(lambda: " running" in broker.log.read_text(), "the broker")

    def reloaded(times):
        wait_for(lambda: broker.log.read_text().count("Reloading config") >= times, "the broker to take the signal")

    assert "has been told" in site.run("device", "add", "van-01", "van-02", "--group", "vans")
    reloaded(1)
    password = site.password("vans.van-01")
    revoked, other, worker = site.user("vans.van-01"), site.user("vans.van-02"), site.user("worker")
    assert "has been told" in site.run("device", "revoke", "van-01", "--group", "vans")
    assert revoked.gone.wait(60)
    assert User(site, "vans.van-01", password).verdict.is_failure
    other.publish("vans/van-02/telemetry")
    assert settle(worker) == {"vans/van-02/telemetry"}
    assert site.run("device", "list") == "vans\tvan-02\tdevice\n"

    site.run("renew-certificate", "--host", "broker.example.org")
    reloaded(3)
    assert ("DNS", "broker.example.org") in site.user("reader").client.socket().getpeercert()["subjectAltName"]

    broker.kill()
    assert "kill -HUP" in site.run("device", "revoke", "van-02", "--group", "vans")


@pytest.mark.parametrize("installed_earlier", [False, True])
def test_an_absent_workers_messages_are_queued_after_a_restart_and_a_reload(site, installed_earlier):
    site.run("device", "add", "plain", "--group", "vans")
    site.run("device", "add", "north", "--group", "vans", "--role", "worker")
    folder = site.folder / "secrets/mosquitto"
    if installed_earlier:
        (folder / "mosquitto.conf").write_text((folder / "mosquitto.conf").read_text().partition("# After a")[0])
        (folder / "workers.json").unlink()
    broker = site.start_broker()
    wait_for(lambda: " running" in broker.log.read_text(), "the broker")
    assert ("Restart the broker once" in site.run("init", "--upgrade")) == installed_earlier
    wait_for(lambda: "Reloading config" in broker.log.read_text(), "the broker to take the signal")

    def session_of(user):
        address = {"urls": [f"mqtts://127.0.0.1:{site.port}"], "ca_file": folder / "ca.crt"}
        settings = BrokerSettings(**address, username=user, password=site.password(user))
        return closing(Session(settings, user, {"roadwatch/v1/vans/+/telemetry": 1}, durable=True))

    for user in ("worker", "vans.north"):
        with session_of(user) as session:
            wait_for(lambda: session.poll(0.05) is not None and session.connected, "the subscription")
    broker.process.terminate()
    broker.process.wait(60)
    broker.start()
    wait_for(lambda: broker.log.read_text().count(" running") == 2, "the broker")
    assert "has been told" in site.run("device", "add", "another", "--group", "vans")
    wait_for(lambda: broker.log.read_text().count("Reloading config") == 2, "the broker to take the signal")
    site.user("vans.plain").publish("vans/plain/telemetry", "kept")
    for user in ("worker", "vans.north"):
        with session_of(user) as session:
            assert [message.payload for message in wait_for(lambda: session.poll(0.05), "the message")] == [b"kept"]


@pytest.mark.parametrize("installed_earlier", [False, True])
def test_a_buffer_that_is_sent_all_at_once_at_qos_2_arrives_whole(site, installed_earlier):
    """paho sends so after it has reconnected, whatever its own limit."""
    site.run("device", "add", "plain", "--group", "vans")
    if installed_earlier:
        file = site.folder / "secrets/mosquitto/mosquitto.conf"
        file.write_text(file.read_text().replace("max_inflight_messages", "#"))
        site.run("init", "--upgrade")
    site.start_broker()
    reader, tracker = site.user("reader"), Client(CallbackAPIVersion.VERSION2)
    tracker.tls_set(str(site.folder / "secrets/tls/ca.crt"))
    tracker.username_pw_set("vans.plain", site.password("vans.plain"))
    tracker.max_inflight_messages = 0
    tracker.connect("127.0.0.1", site.port)
    sent = [tracker.publish("roadwatch/v1/vans/plain/telemetry", "x", qos=2) for _ in range(200)]
    while not all(message.is_published() for message in sent):
        assert not tracker.loop()
    tracker.publish("roadwatch/v1/vans/plain/status", "last", qos=1)
    wait_for(lambda: tracker.loop(0.05) or "vans/plain/status" in reader.heard, "the last message")
    tracker.disconnect()
    assert reader.heard.count("vans/plain/telemetry") == len(sent)


def test_a_mosquitto_without_the_plugin_is_not_told_to_load_it(tmp_path, roadwatch):
    (bare := tmp_path / "prefix/sbin").mkdir(parents=True)
    (bare / "mosquitto").symlink_to(program("mosquitto"))
    environment = os.environ | {"PATH": str(bare)}
    roadwatch("init", env=environment)
    assert "lacks its dynamic security plugin" in roadwatch("init", "--upgrade", env=environment).stdout
    assert "plugin" not in (tmp_path / "secrets/mosquitto/mosquitto.conf").read_text()


def test_mistakes_change_nothing(shared_site, tmp_path):
    passwords = (shared_site.folder / "secrets/mosquitto/passwords").read_text()
    assert "exists already" in shared_site.run("init", status=2)
    for arguments in (
        ["add", "new", "van-01", "--group", "vans"],
        ["add", "worker", "--group", "_workers"],
        ["add", "+", "--group", "vans"],
        ["add", "a\ntopic #", "--group", "vans"],
        ["revoke", "van-01", "absent", "--group", "vans"],
    ):
        shared_site.run("device", *arguments, status=2)
    assert (shared_site.folder / "secrets/mosquitto/passwords").read_text() == passwords
    assert "roadwatch init" in shared_site.run("device", "list", folder=tmp_path, status=2)
    assert "not a host name" in shared_site.run("init", "--host", "mqtts://a:1", folder=tmp_path, status=2)
    assert not list(tmp_path.iterdir())


def test_secrets_are_private_and_out_of_git(tmp_path):
    Site(tmp_path, "--compose").run("device", "add", "van-01", "--group", "vans")
    files = [path for path in tmp_path.rglob("*") if path.name != ".gitignore" and path.suffix != ".lock"]
    assert not [path for path in files if path.stat().st_mode & 0o077]
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)
    assert subprocess.check_output(["git", "status", "--porcelain"], cwd=tmp_path, text=True) == "?? .gitignore\n"


def test_the_console_does_not_leave_loopback_without_tls(roadwatch):
    assert "tls_certificate" in roadwatch("serve", "--only", "console", "--http", "0.0.0.0:0", status=2).stderr


def test_everything_works_on_the_issued_settings_and_no_secret_is_logged(site):
    site.run("device", "add", "van-01", "feed-1", "plain", "--group", "vans")
    broker, serve = site.start_broker(), site.start_serve()
    recorder = site.enter_context(Process([*ROADWATCH, "record", "heard.jsonl"], site.folder))
    wait_for(lambda: "Recording" in recorder.log.read_text(), "the recorder")
    readings, start = Fleet(1).drive(200), time.time() - 5000
    halves = [write_recording(site.folder / f"{n}.jsonl", readings[n * 100 : n * 100 + 100]) for n in (0, 1)]
    site.run("agent", halves[0], "--group", "vans", folder=site.issued("vans.van-01"))
    url = f"mqtts://127.0.0.1:{site.port}"
    site.run("replay", halves[1], "--group", "vans", "--to", url, folder=site.issued("vans.feed-1"))
    assert "worker is running" in site.run("doctor")
    assert (site.folder / "heard.jsonl").read_text().count("\n") == 200
    assert "No connection" not in serve.log.read_text()

    # More than Mosquitto's default queue, held across a restart of the broker while the worker is down.
    serve.kill()
    plain = site.user("vans.plain")
    for second in range(1200):
        plain.publish("vans/plain/telemetry", json.dumps({"time": start + second, "speed": 5}))
    broker.process.terminate()
    broker.process.wait(60)
    broker.start()
    serve.start()
    with closing(EmbeddedSeries(site.folder / "roadwatch-data/series.sqlite")) as series:
        wait_for(lambda: sum(map(len, series.readings("vans"))) == 1400, "all the readings")

    logs = site.output + serve.log.read_text() + broker.log.read_text()
    users = ["worker", "console", "reader", "doctor", "vans.van-01", "vans.feed-1"]
    assert not [user for user in users if site.password(user) in logs]


def test_a_workers_name_is_not_given_to_a_device(site):
    site.run("device", "add", "north", "--group", "vans", "--role", "worker")
    site.run("device", "revoke", "north", "--group", "vans")
    assert "was a worker's login" in site.run("device", "add", "north", "--group", "vans", status=2)
    site.run("device", "add", "north", "--group", "vans", "--role", "worker")
