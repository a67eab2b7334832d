"""What reaches people despite misspelt filters, faults in many groups, treatment marks and a leaping clock."""

import re
import time
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from roadwatch.console.database import CONSOLE_FILE, SCHEMA_STEPS
from roadwatch.console.handling import set_state, treat, treatments
from roadwatch.console.notifications import clock
from roadwatch.console.retention import expire
from roadwatch.console.service import send_heartbeat
from roadwatch.console.views.alerts import alerts_by_id
from roadwatch.console.views.health import deliveries
from roadwatch.models.driving.kinds import MANOEUVRES, NOT_BEHAVIOUR
from roadwatch.models.driving.score import SCORED_KINDS
from roadwatch.models.settings import GroupSettings
from roadwatch.store.database import connect
from roadwatch.telemetry.alert_kinds import ALERT_KINDS
from roadwatch.telemetry.events import moment
from roadwatch.telemetry.group_faults import GROUP_FAULTS
from tests.console.scene import DAY, HOUR, NOW, Scene, driving, fault, icing, status
from tests.console.stand_ins import ids

YEAR = 365 * DAY
LEAPS = [sign * size for size in (HOUR, DAY, YEAR) for sign in (1, -1)]


def topics(messages):
    return [message["topic"] for message in messages]


def ended(alert):
    return replace(alert, revision=alert.revision + 1, end=moment(NOW + 60))


def health(scene):
    return deliveries(scene.console, scene.group("roads"))[0]


@pytest.fixture
def clocks(monkeypatch):
    """`passed` moves both clocks on, and `leap` only the wall clock. The webhook's signature keeps the real time."""
    fake, start = SimpleNamespace(passed=0, leap=0), time.time()
    monkeypatch.setattr(time, "time", lambda: start + fake.passed + fake.leap)
    monkeypatch.setattr(clock, "time", SimpleNamespace(time=time.time, monotonic=lambda: fake.passed))
    return fake


def test_the_table_has_every_kind_that_the_models_and_the_protocol_name():
    protocol = (Path(__file__).parents[2] / "docs" / "protocol.md").read_text()
    documented = re.findall(r"^\| `(\w+)`", protocol.split("| Kind |")[1].split("\n\n")[0], re.MULTILINE)
    assert {*documented, *MANOEUVRES, *NOT_BEHAVIOUR, *SCORED_KINDS, *GroupSettings().driving.rules} <= ALERT_KINDS


@pytest.mark.parametrize("kind", ["icng", "Icing", "ICING ", "iceing", "ice"])
def test_a_misspelt_kind_still_brings_what_was_meant_and_is_pointed_out_once(notifying, kind):
    scene, sent_by = notifying(duty={"kinds": [kind, "sensor_fault"]})
    scene.feed(ice := icing("valley"), driving("Ann", NOW))
    assert ids(sent_by(20)) == [[ice.id]]
    (told,) = sent_by(200)
    assert told["topic"] == "settings" and repr(kind) in told["text"] and "icing" in told["text"]
    assert health(scene).mistakes == [told["text"]]
    assert sent_by(DAY) == []


def test_a_kind_that_resembles_none_brings_critical_alerts_until_a_device_raises_it(notifying):
    scene, sent_by = notifying(duty={"kinds": ["pto_on"]})
    scene.feed(ice := icing("valley", "critical"), driving("Ann", NOW))
    assert ids(sent_by(20)) == [[ice.id]]
    scene.feed(own := driving("Ann", NOW, "pto_on"), driving("Ann", NOW + 9, severity="critical"))
    assert ids(sent_by(400)) == [[own.id]]
    assert health(scene).mistakes == []


def test_declared_kinds_and_a_fleets_own_rules_are_known(notifying):
    scene, sent_by = notifying({"device_kinds": ["pto_on"]}, duty={"kinds": ["pto_on", "slow", "clock_skew"]})
    rule = GroupSettings().driving.rules["idling"]
    scene.edit("vans", driving=GroupSettings().driving.model_copy(update={"rules": {"slow": rule}}))
    scene.feed()
    scene.feed(icing("valley", "critical"))
    assert sent_by(200) == []


def test_a_misspelt_group_is_told_so_and_is_sent_nobody_elses_data(notifying):
    scene, sent_by = notifying(duty={"groups": ["raods"]})
    scene.feed(icing("valley"), driving("Ann", NOW))
    (told,) = sent_by(200)
    assert "No group named 'raods'" in told["text"] and "roads" not in str(told) and not told["alerts"]
    assert health(scene).mistakes == [told["text"]]
    assert deliveries(scene.console, scene.group("vans")) == [] == sent_by(DAY)


@pytest.mark.parametrize("odd", [{"kinds": ["*"]}, {"quiet_hours": ["01:00Z", "02:00Z"]}])
def test_an_odd_filter_silences_nobody(notifying, odd):
    scene, sent_by = notifying(duty=odd)
    scene.feed(ice := icing("valley"))
    assert ids(sent_by(200)) == [[ice.id]]


@pytest.mark.parametrize("kind", GROUP_FAULTS)
def test_a_group_fault_is_told_once_when_it_opens_and_once_when_it_ends(notifying, kind):
    scene, sent_by = notifying(admin={}, picky={"kinds": ["icing"], "min_severity": "critical"}, reports={"send": []})
    known = GROUP_FAULTS[kind]
    expected = ["admin", "picky"] if known.blinds or known.unhealthy else ["admin"]
    scene.report_fault(alert := replace(fault("roads", kind), severity=known.severity))
    assert [message["to"] for message in sent_by(20)] == expected
    scene.report_fault(alert := replace(alert, revision=1, message="Still so."))
    assert sent_by(400) == []
    for _ in range(2):
        scene.report_fault(ended(alert))
        messages = sent_by(500) + sent_by(DAY)
        assert [(message["to"], message["topic"]) for message in messages] == [(to, "mended") for to in expected]
        expected = []


def test_the_heartbeat_stops_while_a_fault_makes_roadwatch_unhealthy(tmp_path, hook):
    scene = Scene(tmp_path, heartbeat_url=hook.url)
    scene.console.connected.set()
    for kind, known in GROUP_FAULTS.items():
        for alert in (opened := fault("roads", kind), ended(opened)):
            hook.beats = 0
            scene.report_fault(alert)
            send_heartbeat(scene.console)
            assert hook.beats == (1 if alert.end or not known.unhealthy else 0), kind


def test_one_cause_in_200_groups_is_one_message_at_each_stage(notifying):
    scene, sent_by = notifying(duty={"escalate_to": "boss"}, boss={"send": []}, tenant={"groups": ["g007"]})
    faults = [fault(f"g{number:03}", "worker_fault", message="numba cannot cache") for number in range(200)]
    scene.feed(*faults)
    duty, tenant = sent_by(20)
    assert duty["title"] == "200 groups: Worker fault (critical)" and duty["text"].count("numba") == 1
    assert all(alert.group in duty["text"] for alert in faults) and len(duty["groups"]) == 200
    assert tenant["groups"] == ["g007"] and "g008" not in str(tenant)
    assert deliveries(scene.console, scene.group("g199"))[0].sent == 1
    assert [(message["to"], len(message["alerts"])) for message in sent_by(1000)] == [("boss", 200), ("tenant", 1)]
    scene.feed(*map(ended, faults))
    assert [(m["to"], m["topic"]) for m in sent_by(1100)] == [(to, "mended") for to in ("duty", "boss", "tenant")]
    scene.console.database.sql.execute("UPDATE groups SET heard = heard - 300")
    assert [message["title"][:6] for message in sent_by(1200)] == ["200 gr", "g007: "]
    scene.feed(*map(ended, faults))
    assert topics(sent_by(1300)) == ["recovery", "recovery"]


def test_a_fault_that_returns_is_told_at_once_and_is_not_called_over(notifying):
    scene, sent_by = notifying(duty={})
    first, second, third = (fault("roads", "worker_fault", NOW + later) for later in range(3))
    for seconds, alert, topic in ((20, first, "alerts"), (40, ended(first), "mended"), (60, second, "alerts")):
        scene.report_fault(alert)
        assert topics(sent_by(seconds)) == [topic]
    scene.feed(ended(second), third)
    assert ids(sent_by(400)) == [[third.id]]


def test_a_fault_that_ends_before_its_message_leaves_is_one_message(notifying):
    scene, sent_by = notifying(duty={})
    scene.report_fault(alert := fault("roads", "worker_fault"))
    scene.report_fault(ended(alert))
    (told,) = sent_by(20) + sent_by(HOUR)
    assert "over since" in told["text"] and told["severity"] == "info"


@pytest.mark.parametrize("leap", LEAPS)
@pytest.mark.parametrize("restart", [False, True])
def test_a_leap_of_the_clock_neither_drops_nor_postpones_a_message(notifying, hook, clocks, leap, restart):
    scene, sent_by = notifying(duty={})
    hook.status = 503
    scene.feed(first := icing("valley"))
    clocks.passed = 16
    assert ids(sent_by(0)) == [[first.id]]
    clocks.leap, clocks.passed = leap, 22
    if restart:
        scene, sent_by = notifying(duty={})
    scene.feed(second := icing("ridge", "critical"))
    assert ids(sent_by(0)) == [[first.id]]
    expire(scene.console.database, 180 * DAY)
    clocks.leap, clocks.passed, hook.status = 0, 25, 200
    if restart:
        scene, sent_by = notifying(duty={})
    scene.feed()
    scene.console.queue_clock.now()  # a running console reads it from the start
    expire(scene.console.database, 180 * DAY)
    clocks.passed = 45
    assert ids(sent_by(0)) == [[second.id], [first.id]]
    clocks.passed += 10 * 60
    scene.feed()
    assert sent_by(0) == []
    clocks.passed += 6 * 60
    scene.feed()
    assert topics(sent_by(0)) == ["escalation"]


@pytest.mark.parametrize("leap", LEAPS)
def test_a_short_leap_sends_nothing_and_ends_no_treatment(notifying, clocks, leap):
    scene, sent_by = notifying(duty={})
    scene.feed(status("bridge"), icing("bridge", at=time.time()), live=True)
    treat(scene.console, scene.group("roads"), "North", 0.5, "duty", "")
    scene.console.database.sql.execute("DELETE FROM pending")
    for clocks.passed, clocks.leap in ((200, 0), (201, leap), (203, leap), (204, 0), (230, 0)):
        if not clocks.leap:
            scene.feed(live=True)
        assert sent_by(0) == []
    assert "North" in treatments(scene.console, scene.group("roads"))


def test_an_outlook_sent_by_a_wrong_clock_does_not_stand_in_for_the_real_one(notifying, clocks):
    in_an_hour = datetime.fromtimestamp(time.time() + HOUR, UTC).time()
    clocks.leap = HOUR + 1
    scene, sent_by = notifying(duty={"send": ["outlook"], "outlook_at": in_an_hour})
    scene.edit("roads", timezone=GroupSettings().timezone)
    scene.feed(status("valley"), live=True)
    assert topics(sent_by(0)) == ["outlook"]
    sent = []
    for clocks.passed, clocks.leap in ((3, 0), (HOUR + 1, 0), (HOUR + 30, 0)):
        sent.append(topics(sent_by(0)))
    assert sent == [[], ["outlook"], []]


def test_a_message_is_given_up_after_a_day_of_trying(notifying, hook):
    scene, sent_by = notifying(duty={})
    scene.feed(icing("valley"))
    hook.status = 503
    assert len(sent_by(20) + sent_by(DAY) + sent_by(DAY + 400) + sent_by(2 * DAY)) == 3
    assert (health(scene).failed, health(scene).last_error) == (1, "it answered HTTP 503")


def test_health_shows_a_recipient_as_failing_until_a_message_gets_through(notifying, hook):
    scene, sent_by = notifying(duty={})
    scene.feed(alert := icing("valley"))
    hook.status = 503
    sent_by(20)
    set_state(scene.console, "roads", alert.id, "dismissed", "duty", "")
    assert sent_by(60) == []
    assert (health(scene).waiting, health(scene).last_error) == (0, "it answered HTTP 503")
    hook.status = 200
    scene.feed(icing("ridge"))
    assert sent_by(400) and health(scene).last_error == ""


@pytest.mark.parametrize("written", [-60, YEAR])
def test_a_message_queued_by_the_last_release_is_sent_under_its_id(tmp_path, notifying, written):
    old, at = connect(tmp_path / CONSOLE_FILE, SCHEMA_STEPS[:3]), time.time() + written
    old.execute(
        "INSERT INTO messages VALUES ('kept', 'duty', 'roads', 'alerts', ?, 1, ?, ?, 'waiting', 1, 'no answer')",
        (f'["{icing("valley").id}"]', at, at + 5),
    )
    old.close()
    scene, sent_by = notifying(duty={"kinds": ["speeding"]})
    scene.feed(icing("valley"))
    assert health(scene).last_error == "no answer"
    assert [message["id"] for message in sent_by(6)] == ["kept"]


@pytest.mark.parametrize("taken_off", [False, True])
def test_acknowledged_ice_is_sent_again_when_its_mark_lapses(notifying, taken_off):
    scene, sent_by = notifying(duty={})
    alerts = ice, thawed, elsewhere = [icing(station, "critical") for station in ("bridge", "ridge", "valley")]
    scene.feed(*alerts)
    assert len(sent_by(20)) == 1
    for alert in alerts:
        set_state(scene.console, "roads", alert.id, "acknowledged", "duty", "")
    treat(scene.console, scene.group("roads"), "South", 0, "duty", "")  # it had no mark
    treat(scene.console, scene.group("roads"), "North", 1, "duty", "")
    treat(scene.console, scene.group("roads"), "North", 4, "duty", "")
    scene.feed(ended(thawed), now=NOW + 2 * HOUR)
    assert sent_by(2 * HOUR) == []
    if taken_off:
        treat(scene.console, scene.group("roads"), "North", 0, "duty", "")
    else:
        scene.feed(now=NOW + 4 * HOUR)
    (again,) = sent_by(4 * HOUR)
    assert ids([again]) == [[ice.id]] and "Route North is no longer marked as treated" in again["text"]
    assert [alert.state for alert in alerts_by_id(scene.console, [ice.id, elsewhere.id])] == ["new", "acknowledged"]
    assert topics(sent_by(5 * HOUR) + sent_by(6 * HOUR)) == ["escalation"]


def test_a_message_under_retry_heeds_a_new_mark(notifying, hook):
    scene, sent_by = notifying(duty={})
    scene.feed(marked := icing("bridge"), other := icing("valley"))
    hook.status = 503
    assert ids(sent_by(20)) == [[marked.id, other.id]]
    treat(scene.console, scene.group("roads"), "North", 4, "duty", "")
    hook.status = 200
    assert ids(sent_by(60) + sent_by(HOUR)) == [[other.id]]
    scene.feed(now=NOW + 4 * HOUR)
    assert ids(sent_by(4 * HOUR) + sent_by(5 * HOUR)) == [[marked.id]]


def test_a_mark_made_by_a_clock_that_was_ahead_never_comes_into_force(notifying):
    scene, sent_by = notifying(duty={})
    scene.feed(now=NOW + DAY)
    treat(scene.console, scene.group("roads"), "North", 4, "duty", "")
    scene.feed(now=NOW)
    sent_by(0)
    scene.feed(ice := icing("bridge", at=NOW + DAY), now=NOW + DAY + HOUR)
    assert ids(sent_by(DAY)) == [[ice.id]]


def test_a_message_gives_the_road_as_it_is_when_sent_and_the_history_below(notifying, hook):
    scene, sent_by = notifying(duty={})
    scene.feed(status("ridge"), status("valley"), icing("ridge", "critical"), icing("valley"))
    hook.status = 503
    sent_by(20)
    later = NOW + HOUR
    scene.feed(status("ridge", at=later), status("valley", "icing", later, surface_temp=-1.0), now=later)
    scene.edit("roads", temperature_unit="F", timezone=GroupSettings().timezone)
    (message,) = sent_by(HOUR)
    present, history, passed = message["text"].splitlines()[:3]
    assert "20:00 CRITICAL Valley: ice now" in present and "30.2 °F" in present
    assert history.startswith("  At 20:00 (warning): ")
    assert "PASSED Ridge: no risk at present" in passed
    assert "°C" not in message["text"] and "Times are in UTC" in message["text"]
