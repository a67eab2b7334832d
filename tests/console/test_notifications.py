import base64
import email
import email.policy
import hmac

import pytest
from aiosmtpd.controller import Controller

from roadwatch.console.handling import set_state, treat
from roadwatch.console.service import send_heartbeat
from roadwatch.console.views.health import deliveries
from roadwatch.telemetry.events import moment
from tests.console.scene import DAY, HOUR, NOW, Scene, driving, fault, forecast, icing, status, trip
from tests.console.stand_ins import SECRET, ids
from tests.servers import free_port, wait_for


@pytest.fixture
def mailbox():
    class Mailbox(list):
        async def handle_DATA(self, server, session, envelope):
            self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    mails = Mailbox()
    server = Controller(mails, "127.0.0.1", free_port(), ready_timeout=30)
    mails.url = f"mailto://127.0.0.1:{server.port}?from=roadwatch@example.org&to=duty@example.org&mode=insecure"
    server.start()
    yield mails
    server.stop()


def test_a_front_gives_one_digest_and_only_worse_news_cuts_the_pause_after_it(notifying):
    scene, sent_by = notifying(duty={})
    front = [icing(f"station-{number}") for number in range(90)]
    for start in range(0, 90, 30):
        scene.feed(*front[start : start + 30])
        assert sent_by(0) == []
    (digest,) = sent_by(20)
    assert digest["title"] == "roads: 90 alerts, up to warning: 90 icing"
    assert all(alert.id in digest["text"] for alert in front)
    scene.feed(straggler := icing("valley"), icing("station-1", revision=1))
    assert sent_by(60) == []
    scene.feed(icing("station-0", "critical", revision=1))
    assert ids(sent_by(80)) == [[front[0].id, straggler.id]]


def test_a_road_that_thaws_and_freezes_again_is_news_again(notifying):
    scene, sent_by = notifying(duty={})
    scene.feed(ice := icing("valley", "critical"))
    assert ids(sent_by(20)) == [[ice.id]]
    set_state(scene.console, "roads", ice.id, "acknowledged", "duty", "")
    scene.feed(icing("valley", "critical", revision=1), icing("valley", revision=2))
    assert sent_by(HOUR) == []
    refrozen = {"message": "Valley: ice.", "evidence": {"as_of": moment(NOW + 2 * HOUR).isoformat()}}
    scene.feed(status("valley"), icing("valley", "critical", revision=3, **refrozen))
    (again,) = sent_by(2 * HOUR)
    assert again["text"].startswith(f"{ice.id} 22:00, updated 00:00 CRITICAL Valley: ice.\n")
    assert again["alerts"][0]["actions"][-1]["note"] == "It became critical again."
    assert [message["topic"] for message in sent_by(3 * HOUR)] == ["escalation"]


def test_recipients_are_told_once_of_a_silent_worker_and_once_of_its_return(notifying, hook):
    scene, sent_by = notifying(duty={"groups": ["roads"], "kinds": ["icing"]}, reports={"send": []})

    def fall_silent():
        scene.console.database.sql.execute("UPDATE groups SET heard = heard - 300")

    scene.feed()
    fall_silent()
    assert sent_by(0) == [], "the console has only just started"
    (told,) = sent_by(200)
    assert (told["to"], told["severity"], told["title"]) == ("duty", "critical", "roads: MONITORING HAS STOPPED")
    assert "for 5 minutes" in told["text"]
    assert sent_by(HOUR) == []
    scene.feed()
    assert [message["topic"] for message in sent_by(2 * HOUR) + sent_by(3 * HOUR)] == ["recovery"]
    fall_silent()
    hook.status = 503
    assert [message["topic"] for message in sent_by(4 * HOUR)] == ["silence"]
    scene.feed()
    assert sent_by(5 * HOUR) + sent_by(6 * HOUR) == [], "it came back before anyone had been told"


def test_the_signature_equals_an_hmac_computed_without_the_library(notifying, hook):
    scene, sent_by = notifying(duty={})
    scene.feed(icing("valley", message="Šilutė: −2 °C"))
    sent_by(20)
    body, headers = hook.last_request
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    digest = hmac.digest(base64.b64decode(SECRET), signed, "sha256")
    assert headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"


def test_a_workers_fault_reaches_every_recipient_and_does_not_escalate_once_over(notifying):
    scene, sent_by = notifying(admin={}, duty={"kinds": ["icing"]})
    scene.report_fault(fault("roads"))
    (told,) = sent_by(20)
    assert (told["to"], told["title"]) == ("admin", "roads: Settings error, the whole group (warning)")
    assert "roster.csv, line 7" in told["text"]
    scene.report_fault(fault("roads", "worker_fault"))
    assert "a worker cannot analyse a group" in scene.console.problems()
    assert [(message["to"], message["severity"]) for message in sent_by(40)] == [
        ("admin", "critical"),
        ("duty", "critical"),
    ]
    scene.report_fault(fault("roads", "worker_fault", revision=1, end=moment(NOW + 60)))
    assert "a worker cannot analyse a group" not in scene.console.problems()
    assert [(message["to"], message["topic"]) for message in sent_by(HOUR)] == [("admin", "mended"), ("duty", "mended")]
    assert sent_by(DAY) == []


def test_routing_by_group_kind_and_severity(notifying):
    scene, sent_by = notifying(
        agency={"groups": ["roads"]}, speed={"kinds": ["speeding"]}, boss={"min_severity": "critical"}
    )
    scene.feed(ice := icing("valley"), fast := driving("Ann", NOW, "speeding", late=True))
    scene.feed(hard := driving("Ann", NOW, severity="critical"), driving("Ann", NOW + 9, "speeding", "info"))
    messages = sent_by(20)
    assert dict(zip((m["to"] for m in messages), ids(messages), strict=True)) == {
        "agency": [ice.id],
        "speed": [fast.id],
        "boss": [hard.id],
    }
    assert "(reported late)" in messages[1]["text"]


def test_imported_history_notifies_nobody_until_its_ice_turns_out_to_last(notifying):
    scene, sent_by = notifying(duty={"send": ["alerts", "outlook"], "outlook_at": "21:00"})
    scene.feed(status("valley"), lasting := icing("valley", "critical"), icing("ridge"), quiet=True)
    assert sent_by(DAY) == []
    scene.feed(icing("valley", revision=1), icing("ridge", revision=1, end=moment(NOW + 60)), now=NOW + 12 * HOUR)
    assert ids(sent_by(DAY)) == [[lasting.id]]


def test_imported_ice_is_not_sent_because_its_readings_have_run_out(notifying):
    scene, sent_by = notifying(duty={})
    scene.feed(status("valley", "icing"), icing("valley", "critical"), quiet=True)
    evidence = {"mechanism": "wet_road", "present": False, "last_ice": moment(NOW + HOUR).isoformat()}
    caught_up = status("valley", "icing", NOW + HOUR), status("valley", "unknown", NOW + 5 * HOUR)
    scene.feed(*caught_up, icing("valley", "critical", revision=1, evidence=evidence), now=NOW + 5 * HOUR)
    assert sent_by(HOUR) == []


def test_imported_ice_that_lasts_into_the_present_is_sent_once_though_its_alert_is_not_revised(notifying):
    scene, sent_by = notifying(duty={"escalate_minutes": 999})
    scene.feed(status("valley", "icing"), lasting := icing("valley", "critical"), quiet=True)
    scene.feed(status("valley", "icing", NOW + 900), now=NOW + 960)
    assert ids(sent_by(60)) == [[lasting.id]]
    scene.feed(status("valley", "icing", NOW + 1800), now=NOW + 1860)
    assert sent_by(HOUR) == []


def test_a_line_about_one_pavement_sensor_names_its_station_once(notifying):
    scene, sent_by = notifying(duty={})
    evidence = {"mechanism": "ice_reported", "present": True, "pavement_sensor": "deck"}
    scene.feed(status("bridge", "icing"), icing("bridge", "critical", evidence=evidence))
    assert "CRITICAL Bridge: sensor deck: the sensor reports ice." in str(sent_by(20))


def test_quiet_hours_hold_warnings_until_morning_and_let_critical_alerts_through(notifying):
    scene, sent_by = notifying(duty={"quiet_hours": ("21:00", "06:00"), "escalate_minutes": 999})
    scene.feed(held := icing("valley"), urgent := icing("ridge", "critical"))
    assert ids(sent_by(20)) == [[urgent.id]]
    assert sent_by(HOUR) == []
    scene.feed(now=NOW + 8 * HOUR)
    assert ids(sent_by(HOUR)) == [[held.id]]


def test_a_treated_route_is_quiet_until_the_mark_lapses(notifying):
    scene, sent_by = notifying(duty={})
    scene.feed(status("valley"))
    treat(scene.console, scene.group("roads"), "North", 4, "duty", "")
    scene.feed(lasting := icing("bridge"), icing("ridge"), elsewhere := icing("valley"))
    assert ids(sent_by(20)) == [[elsewhere.id]]
    scene.feed(icing("ridge", revision=1, end=moment(NOW + HOUR)), now=NOW + HOUR)
    assert sent_by(HOUR) == []
    scene.feed(now=NOW + 4 * HOUR)
    assert ids(sent_by(4 * HOUR)) == [[lasting.id]]


def test_only_an_unacknowledged_critical_alert_escalates(notifying):
    scene, sent_by = notifying(duty={"escalate_to": "boss"}, boss={"send": []})
    scene.feed(ignored := icing("valley", "critical"), seen := icing("ridge", "critical"), icing("bridge"))
    assert [message["to"] for message in sent_by(20)] == ["duty"]
    set_state(scene.console, "roads", seen.id, "acknowledged", "duty", "")
    assert sent_by(600) == []
    (chase,) = sent_by(1000)
    assert (chase["to"], chase["topic"], ids([chase])) == ("boss", "escalation", [[ignored.id]])
    assert sent_by(DAY) == []


def test_a_refused_message_is_retried_with_the_same_id_after_a_restart(notifying, hook, caplog):
    scene, sent_by = notifying(duty={})
    scene.feed(icing("valley"))
    hook.status = 503
    (refused,) = sent_by(20)
    assert deliveries(scene.console, scene.group("roads"))[0].last_error == "it answered HTTP 503"
    assert "HTTP 503" in caplog.text and hook.url not in caplog.text
    hook.status = 200
    scene, sent_by = notifying(duty={})
    assert sent_by(21) == []
    assert [message["id"] for message in sent_by(30)] == [refused["id"]]
    assert sent_by(HOUR) == []


def test_the_outlook_goes_out_once_a_day_and_the_summary_once_a_week(notifying):
    scene, sent_by = notifying(all={"send": ["outlook", "summary"]})
    last_week = NOW - 4 * DAY
    scene.feed(status("valley", "icing_expected"), forecast("valley"), trip("Ann", last_week))
    scene.feed(trip("Bob", last_week, device="van-2"), *(driving("Bob", last_week + i) for i in range(5)))
    outlook, summary = sorted(sent_by(0), key=lambda message: message["topic"])
    assert "Route South: Freezes about 03:40, 85%, wet road" in outlook["text"]
    assert "Route North: Unknown" in outlook["text"]
    assert "Best: Ann, 100." in summary["text"] and "To coach: Bob, 50" in summary["text"]
    assert sent_by(60) == []
    scene.feed(now=NOW + DAY)
    assert [message["topic"] for message in sent_by(120)] == ["outlook"]


def test_the_running_console_mails_an_alert_and_a_name_adds_no_header(tmp_path, mosquitto, mailbox):
    notify = {"fleet": {"groups": ["vans"], "apprise": mailbox.url, "gather_seconds": 0, "send": ["alerts"]}}
    with Scene(tmp_path, broker_url=mosquitto.url, notify=notify) as scene:
        scene.publish(alert := driving("<b>Ann</b>\r\nBcc: other@example.org", NOW))
        (mail,) = wait_for(lambda: mailbox, "the mail")
    assert "Harsh braking" in mail["subject"] and mail["bcc"] is None
    assert alert.id in mail.get_body(["plain"]).get_content()
    assert "<b>" not in "".join(part.get_content() for part in mail.walk() if part.get_content_subtype() == "html")


def test_the_heartbeat_stops_when_a_worker_does(tmp_path, hook):
    scene = Scene(tmp_path, heartbeat_url=hook.url)
    scene.console.connected.set()
    scene.feed()
    send_heartbeat(scene.console)
    scene.console.database.sql.execute("UPDATE groups SET heard = heard - 300")
    send_heartbeat(scene.console)
    assert hook.beats == 1


def test_the_command_sends_a_test_message_and_names_who_failed(tmp_path, roadwatch, hook, mailbox):
    (tmp_path / "roadwatch.toml").write_text(
        f'[console.notify.hook]\ngroups = ["*"]\nwebhook = "{hook.url}/hidden"\nsecret = "{SECRET}"\n'
        f'[console.notify.mail]\ngroups = ["*"]\napprise = "{mailbox.url}"\n'
    )
    hook.status = 500
    done = roadwatch("notify-test", status=1)
    assert (done.stdout, done.stderr) == ("mail: sent\n", "roadwatch: hook: it answered HTTP 500\n")
    assert (hook.messages[0]["topic"], mailbox[0]["subject"]) == ("test", "roadwatch test message")
