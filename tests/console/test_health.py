"""The Health page shows what is wrong now, and not what once was."""

from dataclasses import replace

import requests

from roadwatch.broker.events import EventBatch
from roadwatch.console import service
from roadwatch.console.event_index import store_events
from roadwatch.console.views.health import devices, quarantine
from roadwatch.stream.presence import Presence
from roadwatch.telemetry.events import Quarantined, moment
from roadwatch.telemetry.wire import Status
from tests.console.scene import DAY, HOUR, NOW, Scene, vehicle
from tests.console.stand_ins import SECRET
from tests.servers import wait_for


def test_a_backlog_goes_when_its_agent_finishes_or_has_long_been_away(scene):
    presence = Presence("vans")
    for device, left in (("finished", 0), ("stopped", 300)):
        presence.heard(device, Status(True, 5000), NOW)
        presence.heard(device, Status(False, left), NOW + 20)

    def backlogs():
        return {view.status.device: view.status.backlog for view in devices(scene.console, scene.group("vans"))}

    scene.feed(*presence.report(set()))
    assert backlogs() == {"finished": 0, "stopped": 300}
    scene.feed(now=NOW + 2 * DAY)
    assert backlogs() == {"finished": 0, "stopped": 0}


def test_quarantine_clears_once_good_readings_have_gone_on_and_returns_with_a_relapse(scene):
    def bad(device, at=NOW):
        return Quarantined(group="vans", device=device, time=moment(at), reason="no time")

    def heard(device, last_reading):
        return vehicle(device, None, last_contact=moment(NOW + HOUR), last_reading=moment(last_reading))

    def listed():
        return {entry.device for entry in quarantine(scene.console, scene.group("vans"))}

    scene.feed(*map(bad, ("mended", "mixed", "broken", "wrong id")), live=True)
    scene.feed(heard("mended", NOW + HOUR), heard("mixed", NOW + 5), heard("broken", NOW - 5), live=True)
    assert listed() == {"mixed", "broken", "wrong id"}
    scene.console.database.sql.execute("UPDATE quarantine SET stored = stored - ?", [2 * DAY])
    scene.feed(bad("mended", NOW + HOUR), live=True)
    assert listed() == {"mended", "mixed", "broken"}


def test_a_worker_that_stalls_before_its_first_group_is_unhealthy(scene):
    console = replace(scene.console, started=scene.console.started - 60)
    assert "a worker is silent" in console.problems()
    store_events(console, [EventBatch("worker", {}, True, False, [])])
    assert "a worker is silent" not in console.problems()


def test_a_console_that_cannot_work_its_queue_of_messages_is_unhealthy(tmp_path, mosquitto, hook, monkeypatch):
    def is_told():
        return "notifications" in requests.get(f"{scene.url}/healthz", timeout=60).text

    monkeypatch.setattr(service, "_RETRY_JOB_S", 0.1)
    notify = {"duty": {"groups": ["*"], "webhook": hook.url, "secret": SECRET}}
    with Scene(tmp_path, broker_url=mosquitto.url, notify=notify) as scene:
        assert not is_told()
        scene.console.database.sql.execute("ALTER TABLE messages RENAME TO unreadable")
        wait_for(is_told, "the problem")
        scene.console.database.sql.execute("ALTER TABLE unreadable RENAME TO messages")
        wait_for(lambda: not is_told(), "the recovery")
