"""Messages that the worker must turn away without stalling."""

import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roadwatch.broker.message import Message
from roadwatch.readers.column_maps import Map
from roadwatch.stream.cycle.admit import checked
from roadwatch.stream.cycle.decode import Decoder
from roadwatch.stream.monitor import Arrivals
from roadwatch.stream.publishers import Publishers
from roadwatch.telemetry.events import Quarantined
from tests.rig import Rig
from tests.servers import wait_for
from tests.worker.bench import NOW, batch

GOOD = {"time": [NOW], "numbers": {"speed": [50]}}


def take(bench, *messages):
    """The rows that are stored."""
    bench.cycle(*messages, after=0)
    return bench.rows()


def cursors(bench):
    return bench.journal.cursors("roadwatch/v1/g/")


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ({"time": [NOW], "numbers": {"speed": [1, 2]}}, "2 values for 1 times"),
        ({"time": [NOW], "numbers": {"speed": ["fast"]}}, "Expected `float"),
        ({"time": [NOW], "numbers": {"sped": [1]}}, "unknown field 'sped'"),
        ({"time": [NOW], "device": ["other"]}, "names another device"),
        ({"time": [NOW * 1000], "numbers": {"speed": [1]}}, "after 2199"),
        ({"time": [12.0], "numbers": {"speed": [1]}}, "before 1990"),
        ('{"time": [NaN]}', "malformed"),
        ('{"x":' + "[" * 100_000 + "]" * 100_000 + "}", "nested too deeply"),
        ({"x": "x" * (1 << 20)}, "larger than"),
    ],
    ids=range(9),
)
def test_a_bad_batch_is_quarantined_and_acknowledged_and_the_next_is_taken(bench, body, reason):
    assert len(take(bench, ("g/v/batch", batch(body)), ("g/v/batch", batch(GOOD, 2)))) == 1
    (quarantined,) = bench.events(Quarantined)
    assert reason in quarantined.reason
    assert cursors(bench) == [("roadwatch/v1/g/v/ack", "e", 0, 2)]


def test_an_impossible_value_blanks_only_its_field(bench):
    row = {"time": NOW, "speed": 9999, "rpm": 900}
    body = {"time": [NOW], "numbers": {"speed": [9999], "rpm": [900]}}
    rows = take(bench, ("g/v/batch", batch(body)), ("g/w/telemetry", json.dumps(row).encode()))
    assert rows == [{"time": NOW, "device": device, "rpm": 900} for device in "vw"]
    assert bench.event_batches()[-1].counters["blanked_values_total"] == 2


def test_only_a_feed_speaks_for_other_devices(bench):
    payload = json.dumps({"time": NOW, "device": "other", "speed": 1}).encode()
    rows = take(bench, ("g/v/telemetry", payload), ("g/feed-1/telemetry", payload))
    assert sorted(row["device"] for row in rows) == ["other", "v"]


def test_an_agent_past_the_device_limit_is_not_acknowledged(bench):
    bench.start("worker.max_devices = 1")
    assert len(take(bench, ("g/a/batch", batch(GOOD)), ("g/b/batch", batch(GOOD)))) == len(cursors(bench)) == 1
    assert "max_devices" in bench.events(Quarantined)[0].reason


def test_a_flood_is_held_back_and_the_others_get_through(bench):
    flood = [("g/loud/batch", batch(GOOD | {"time": [NOW - seq]}, seq)) for seq in range(1, 500)]
    flood += [("g/louder/telemetry", {"time": NOW - second, "speed": 1}) for second in range(21_000, 0, -1)]
    devices = [row["device"] for row in take(bench, *flood, ("g/quiet/telemetry", {"time": NOW, "speed": 1}))]
    assert (devices.count("loud"), devices.count("louder"), devices.count("quiet")) == (16, 20_001, 1)
    bench.cycle()
    assert (len(take(bench)), bench.events(Quarantined)) == (16 + 21_000 + 1, [])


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
    publishers = Publishers("g", Map(), lambda: True, None)
    decoder = Decoder(lambda _: publishers)
    messages = [Message(f"roadwatch/v1/{topic}", body) for topic, body in ((f"g/{device}/{channel}", payload), good)]
    items = decoder.decode(messages, NOW).of_group["g"].items
    kept = [checked(item, publishers, decoder.quarantine, NOW) for item in items if isinstance(item, Arrivals)]
    rows = [row for arrivals in kept for row in arrivals.readings.rows()]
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
            return {e["reason"] for m in client.heard("events") for e in m["body"].get("events", []) if "reason" in e}

        wait_for(lambda: len(reasons()) == 2, "both reasons to reach the console")
