import sqlite3
import time

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roadwatch.broker.delivery import BACKLOG, LIVE
from roadwatch.edge.simulator.fleet import Fleet
from roadwatch.edge.simulator.region import DUSK
from roadwatch.store.database import connect
from roadwatch.store.outbox import outbox as outbox_module
from roadwatch.store.outbox.batch import OutboxBatch
from roadwatch.store.outbox.outbox import Outbox, OutboxBusyError
from roadwatch.telemetry.errors import InputError, RoadwatchError
from roadwatch.telemetry.events import Alert, event_id, moment
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.wire import MAX_MESSAGE_BYTES, Batch

MB = 2**20


def opened(folder, limit=64 * MB, device="van", **options):
    return Outbox(folder / "outbox.sqlite", "g", device, limit, **options)


def seconds(first, count):
    return Readings.of(DUSK + np.arange(first, first + count), "van", speed=50)


def braking(at):
    return Alert(group="g", id=str(at), kind="harsh_braking", severity="warning", device="van", start=moment(at))


def drained(outbox):
    """Every batch, as (lane, batch), in the order that a sender would give them out."""
    sent = []
    while not outbox.is_empty():
        for lane in LIVE, BACKLOG:
            try:
                for seq, body in outbox.batches(lane, 0, 8):
                    assert len(body) < MAX_MESSAGE_BYTES
                    sent.append((lane, msgspec.json.decode(body, type=Batch)))
                    outbox.acknowledge(lane, seq)
            except OutboxBusyError:
                break
    return sent


def times_in(sent):
    return [time - DUSK for _, batch in sent for time in batch.time]


def alerts_in(sent, kind):
    return [alert for _, batch in sent for alert in batch.alerts if alert.kind == kind]


def test_history_that_is_read_together_with_current_readings_goes_behind_them(tmp_path):
    outbox = opened(tmp_path)
    outbox.append(OutboxBatch(Readings.concat([seconds(-50_000, 20_000), seconds(0, 60)])), b"", current=True)
    sent = drained(outbox)
    assert times_in(sent[:1])[-60:] == list(range(60))
    assert sorted(times_in(sent)) == [*range(-50_000, -30_000), *range(60)]


@given(st.lists(st.one_of(st.integers(1, 1500), st.sampled_from(["send", "ack", "restart"])), max_size=20))
def test_a_number_keeps_its_body_and_every_reading_leaves_once_in_order(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("outbox")
    outbox, written, acked, bodies = opened(folder), 0, 0, {}
    epoch = outbox.epoch
    for step in [*steps, *["send", "ack"] * 40]:
        if step == "send":
            for seq, body in outbox.batches(LIVE, acked, 3):
                assert bodies.setdefault(seq, body) == body
        elif step == "ack" and acked < len(bodies):
            outbox.acknowledge(LIVE, acked := acked + 1)
        elif step == "restart":
            outbox.close()
            outbox = opened(folder)
            assert (outbox.epoch, int(outbox.state() or 0)) == (epoch, written)
        elif isinstance(step, int):
            outbox.append(OutboxBatch(seconds(written, step)), b"%d" % (written := written + step))
    assert list(bodies) == list(range(1, len(bodies) + 1))
    assert times_in((LIVE, msgspec.json.decode(body, type=Batch)) for body in bodies.values()) == list(range(written))
    assert outbox.is_empty()


def test_a_vehicles_readings_linger_but_an_alert_takes_them_at_once(tmp_path):
    outbox = opened(tmp_path, linger_s=60)
    outbox.append(OutboxBatch(seconds(0, 1), detected=True), b"")
    assert len(outbox.batches(LIVE, 0, 8)) == 1
    outbox.append(OutboxBatch(seconds(1, 1), detected=True), b"")
    assert outbox.batches(LIVE, 1, 8) == []
    outbox.append(OutboxBatch(seconds(2, 1), [braking(DUSK)], detected=True), b"")
    [(_, body)] = outbox.batches(LIVE, 1, 8)
    assert len(msgspec.json.decode(body, type=Batch).time) == 2


def test_the_longest_texts_still_fit_in_messages(tmp_path):
    outbox, text = opened(tmp_path), ["\x01" * 199 + chr(97 + n % 2) for n in range(1000)]
    outbox.append(OutboxBatch(seconds(0, 1000).with_columns({"driver": np.array(text, dtype=object)})), b"")
    assert times_in(drained(outbox)) == list(range(1000))


def test_an_outage_moves_held_readings_behind_live_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox_module, "_STALLED_AFTER_S", 0)
    outbox = opened(tmp_path)
    for first in range(0, 1800, 10):
        outbox.append(OutboxBatch(seconds(first, 10)), b"", current=True)
    (first_lane, first), *rest = drained(outbox)
    assert first_lane == LIVE
    assert first.time[-1] == DUSK + 1799
    assert len(first.time) <= 130
    assert times_in([*rest, (LIVE, first)]) == list(range(1800))


def test_a_full_outbox_thins_old_readings_keeps_events_and_reports_the_gap(tmp_path):
    outbox, drive = opened(tmp_path, limit=MB / 4), Fleet(1).drive(5000)
    total = 20 * len(drive)
    for first in range(0, total, 500):
        rows = drive[first % 5000 :][:500]
        adas = np.array([*[None] * 499, "FCW"], dtype=object)
        rows = Readings(DUSK + first + np.arange(500.0), rows.device, rows.columns | {"adas_alert": adas})
        outbox.append(OutboxBatch(rows, [braking(DUSK + first)]), b"", current=True)
    assert outbox._database.execute("PRAGMA page_count").fetchone()[0] * 4096 < 0.4 * MB
    sent = drained(outbox)
    times = times_in(sent)
    assert len(times) == len(set(times)) < total / 4
    assert set(times) >= {*range(total - 500, total), *range(499, total, 500)}
    assert len(alerts_in(sent, "harsh_braking")) == total / 500
    [gap] = alerts_in(sent, "data_gap")
    assert gap.evidence == {"readings_dropped": total - len(times), "alerts_dropped": 0}
    assert gap.id == event_id("g", "van", gap.kind, gap.start, gap.detail)


def test_thinning_leaves_every_device_of_a_feed_some_readings():
    kept = OutboxBatch(Fleet(10).drive(30)).thinned(0).readings
    assert np.unique(kept.device, return_counts=True)[1].tolist() == [3] * 10


def test_readings_wait_in_memory_while_the_disk_is_full(tmp_path, caplog):
    outbox = opened(tmp_path)
    outbox._database.execute("PRAGMA max_page_count=1")
    drive = Fleet(1).drive(900)
    outbox.append(OutboxBatch(drive), b"after")
    assert (outbox.has_room(), outbox.is_empty(), outbox.state()) == (False, False, None)
    assert "disk is full" in caplog.text
    outbox._database.execute("PRAGMA max_page_count=100000")
    outbox.save()
    assert outbox.state() == b"after"
    assert times_in(drained(outbox)) == list(range(900))


@pytest.mark.parametrize(
    ("damage", "least_saved"),
    [
        (lambda data: data[: len(data) // 2] + b"\xff" * 4096 + data[len(data) // 2 + 4096 :], 0.9),
        (lambda data: data[:100_000] + bytes([data[100_000] ^ 1]) + data[100_001:], 0.9),
        (lambda data: data[: len(data) * 3 // 4], 0.6),
        (lambda data: b"not a database" * 1000, 0),
    ],
    ids=["a page", "a bit", "the end", "everything"],
)
def test_a_damaged_outbox_is_set_aside_salvaged_and_reported(tmp_path, damage, least_saved):
    outbox, path = opened(tmp_path), tmp_path / "outbox.sqlite"
    outbox.append(OutboxBatch(Fleet(40).drive(500)), b"position")
    epoch = outbox.epoch
    outbox.close()
    path.write_bytes(damage(path.read_bytes()))
    outbox = opened(tmp_path)
    sent = drained(outbox)
    assert least_saved * 20_000 <= len(times_in(sent)) < 20_000
    assert outbox.epoch != epoch
    assert outbox.state() is None, "a file must be read again, to make up for what was lost"
    [report] = alerts_in(sent, "data_gap")
    assert next(tmp_path.glob("outbox-damaged-*.sqlite")).name in report.message
    assert report.start.timestamp() <= time.time()


def test_unsent_data_is_never_given_to_another_device(tmp_path):
    outbox = opened(tmp_path)
    outbox.append(OutboxBatch(seconds(0, 5)), b"position")
    with pytest.raises(InputError, match="--group g --device van"):
        opened(tmp_path, device="bus")
    drained(outbox)
    other = opened(tmp_path, device="bus")
    assert other.epoch != outbox.epoch
    assert other.state() is None


def test_an_outbox_from_a_newer_release_is_left_alone(tmp_path):
    sqlite3.connect(tmp_path / "outbox.sqlite").execute("PRAGMA user_version=99")
    with pytest.raises(RoadwatchError, match="newer roadwatch"):
        opened(tmp_path)


def test_a_release_that_knows_only_the_first_format_refuses_the_file(tmp_path):
    Outbox(tmp_path / "outbox.sqlite", "g", "van", 1e8).close()
    with pytest.raises(RoadwatchError, match="from a newer roadwatch"):
        connect(tmp_path / "outbox.sqlite", outbox_module._SCHEMA[:1])
