"""Messages that the worker must turn away without stalling."""

import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roadwatch.broker.session import Message
from roadwatch.models.settings import GroupSettings
from roadwatch.stream.intake import Intake
from roadwatch.stream.monitor import Arrivals
from roadwatch.stream.settings import WorkerSettings
from tests.rig import Rig
from tests.servers import wait_for

NOW = 1_800_000_000.0
GOOD = {"time": [NOW], "numbers": {"speed": [50]}}


def batch(body, seq=1, epoch="e"):
    text = body if isinstance(body, str) else json.dumps(body)
    return f'{{"v":1,"epoch":"{epoch}","lane":0,"seq":{seq},"floor":1,"body":{text}}}'.encode()


def new_intake(**limits):
    return Intake(WorkerSettings(**limits), lambda _: GroupSettings(), [])


def take(intake, *messages, now=NOW):
    haul = intake.take([Message(f"roadwatch/v1/{topic}", payload) for topic, payload in messages], now)
    return [row for _, item in haul.items if isinstance(item, Arrivals) for row in item.readings.rows()]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ({"time": [NOW], "numbers": {"speed": [1, 2]}}, "2 values for 1 times"),
        ({"time": [NOW], "numbers": {"speed": ["fast"]}}, "Expected `float"),
        ({"time": [NOW], "numbers": {"sped": [1]}}, "unknown field 'sped'"),
        ({"time": [NOW], "device": ["other"]}, "names another device"),
        ({"time": [NOW + 301], "numbers": {"speed": [1]}}, "5 minutes ahead"),
        ({"time": [12.0], "numbers": {"speed": [1]}}, "before 1990"),
        ('{"time": [NaN]}', "malformed"),
        ('{"x":' + "[" * 100_000 + "]" * 100_000 + "}", "nested too deeply"),
        ({"x": "x" * (1 << 20)}, "larger than"),
    ],
    ids=range(9),
)
def test_a_bad_batch_is_quarantined_and_acknowledged_and_the_next_is_taken(body, reason):
    intake = new_intake()
    assert len(take(intake, ("g/v/batch", batch(body)), ("g/v/batch", batch(GOOD, 2)))) == 1
    (quarantined,) = intake.quarantine.take()
    assert reason in quarantined.reason
    assert intake.cursors.changed() == [("roadwatch/v1/g/v/ack", "e", 0, 2)]


def test_an_impossible_value_blanks_only_its_field():
    intake, row = new_intake(), {"time": NOW, "speed": 9999, "rpm": 900}
    body = {"time": [NOW], "numbers": {"speed": [9999], "rpm": [900]}}
    rows = take(intake, ("g/v/batch", batch(body)), ("g/v/telemetry", json.dumps(row).encode()))
    assert (rows, intake.blanked) == ([{"time": NOW, "device": "v", "rpm": 900}] * 2, 2)


def test_only_a_feed_speaks_for_other_devices():
    payload = json.dumps({"time": NOW, "device": "other", "speed": 1}).encode()
    rows = take(new_intake(), ("g/v/telemetry", payload), ("g/feed-1/telemetry", payload))
    assert [row["device"] for row in rows] == ["v", "other"]


def test_an_agent_past_the_device_limit_is_not_acknowledged():
    intake = new_intake(max_devices=1)
    assert (
        len(take(intake, ("g/a/batch", batch(GOOD)), ("g/b/batch", batch(GOOD)))) == len(intake.cursors.changed()) == 1
    )
    assert "max_devices" in intake.quarantine.take()[0].reason


def test_a_flood_is_cut_off_and_the_others_get_through():
    intake, row = new_intake(), json.dumps({"time": NOW, "speed": 1}).encode()
    flood = [("g/loud/batch", batch(GOOD, seq)) for seq in range(1, 500)] + [("g/louder/telemetry", row)] * 21_000
    devices = [row["device"] for row in take(intake, *flood, ("g/quiet/telemetry", row))]
    assert (devices.count("loud"), devices.count("louder"), devices.count("quiet")) == (16, 20_001, 1)
    assert [(q.device, q.count) for q in intake.quarantine.take()] == [("louder", 999)]


_KEYS = ["time", "device", "numbers", "texts", "alerts", "final", "speed", "driver", "lat", "surface_state", "online"]
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.just(NOW),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(_KEYS), inner, max_size=4),
    max_leaves=12,
)


@st.composite
def damaged(draw):
    value = draw(_JSON | st.just(GOOD))
    payload = bytearray(draw(st.sampled_from([batch(value), json.dumps(value).encode()])))
    for position, byte in draw(st.lists(st.tuples(st.integers(0, len(payload) - 1), st.integers(0, 255)), max_size=2)):
        payload[position] = byte
    return bytes(payload)


@settings(max_examples=600)
@given(st.sampled_from(["v", "feed-1", "a b"]), st.sampled_from(["batch", "telemetry", "status", "hazard"]), damaged())
def test_no_message_harms_its_neighbour(device, channel, payload):
    good = ("g/w/telemetry", json.dumps({"time": NOW, "speed": 1}).encode())
    rows = take(new_intake(), (f"g/{device}/{channel}", payload), good)
    assert {"time": NOW, "device": "w", "speed": 1} in rows


def test_plain_json_on_the_embedded_broker_reaches_the_store_past_bad_messages(tmp_path):
    with Rig(tmp_path) as rig:
        rig.worker()
        client, now = rig.listen("events"), int(time.time())
        client.publish("g/v/telemetry", b"\xff{")
        client.publish("g/v/telemetry", [{"speed": 1}, {"time": now - 1, "speed": 30, "driver": "=Ann"}])
        client.publish("g/v/telemetry", {"time": now, "speed": 31, "area": "=1+1"})
        rig.wait_for_count("g", 2)
        first, second = rig.export("readings")
        assert (first["speed"], second["area"]) == ("30.0", "'=1+1")
        assert first["driver"] and "Ann" not in first["driver"]

        def reasons():
            return {e["reason"] for m in client.heard("events") for e in m["body"]["events"] if "reason" in e}

        wait_for(lambda: len(reasons()) == 2, "both reasons to reach the console")
