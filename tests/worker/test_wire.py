import zlib
from contextlib import suppress

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roadwatch.edge.simulator.fleet import Fleet
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.wire import MALFORMED, NUMBERED_FIELDS, Batch, Joiner, compact_body, decode_body, encode_body

_DRIVE = Fleet(1).drive(510)[500:]
_ROW = st.fixed_dictionaries(
    {"time": st.floats(1e9, 2e9), "device": st.sampled_from(["a", "b"])},
    optional={
        "speed": st.floats(0, 400),
        "lat": st.floats(-90, 90),
        "rpm": st.floats(0, 9e3),
        "driver": st.text(min_size=1, max_size=3),
    },
)


@given(st.lists(st.lists(_ROW, max_size=4), min_size=1, max_size=6))
def test_batches_of_any_sizes_and_fields_join_to_the_rows_that_were_sent(batches):
    joiner = Joiner()
    for rows in batches:
        names = dict.fromkeys(["time", "device", *(name for row in rows for name in row)])
        readings = Readings.of(**{name: [row.get(name) for row in rows] for name in names})
        joiner.add(msgspec.json.decode(encode_body(readings, feed=True), type=Batch), "feed-1")
    assert list(joiner.readings().rows()) == [row for rows in batches for row in rows]


def joined(bodies):
    joiner = Joiner()
    for body in bodies:
        joiner.add(decode_body(body, compact=not body.startswith(b"{")), "v")
    return joiner.readings()


_VALUE = st.one_of(
    st.floats(allow_infinity=False),
    st.integers(-(10**6), 10**6).map(lambda whole: whole / 100),
    st.integers(0, 9000).map(lambda tenths: tenths / 10 % 360),  # a short decimal, but for the last bits
)


@given(
    st.lists(st.tuples(st.lists(_VALUE, min_size=1, max_size=12), st.sampled_from([1, 20]), st.booleans()), min_size=1)
)
def test_compact_and_json_batches_give_back_every_number_exactly(batches):
    parts, bodies = [], []
    for values, repeats, compact in batches[:6]:
        speed = np.tile(values, repeats)
        parts.append(Readings.of(1.8e9 + np.arange(len(speed)) / 7, "v", speed=speed, lat=speed[::-1], driver="é"))
        bodies.append((compact_body if compact else encode_body)(parts[-1], feed=False))
    assert list(joined(bodies).rows()) == list(Readings.concat(parts).rows())


def test_more_batches_than_are_unpacked_at_once_keep_their_order():
    drive = Fleet(1).drive(9000)
    parts = [drive[first : first + 450] for first in range(0, len(drive), 450)]
    together = joined([compact_body(part, feed=False) for part in parts])
    assert together.time.tolist() == drive.time.tolist()
    assert together.column("speed").tolist() == drive.column("speed").tolist()


def test_every_field_of_numbers_has_a_place_in_the_compact_form():
    assert sorted([*NUMBERED_FIELDS, "wheel_speed"]) == sorted(name for name, field in FIELDS.items() if not field.text)


def test_ten_seconds_of_driving_take_under_150_bytes():
    drive = Fleet(1).drive(600)
    assert sum(len(compact_body(drive[at : at + 10], feed=False)) for at in range(0, 600, 10)) < 60 * 150


@given(st.lists(st.tuples(st.integers(0, 200), st.integers(0, 255)), min_size=1, max_size=3))
def test_a_damaged_compact_batch_is_refused_or_harms_no_other(changes):
    good = compact_body(_DRIVE, feed=False)
    damaged = bytearray(good)
    for place, value in changes:
        damaged[place % len(good)] = value
    with suppress(*MALFORMED):
        decode_body(damaged, compact=True)
        readings = joined([good, bytes(damaged), good])
        assert list(readings[:10].rows()) == list(readings[-10:].rows()) == list(joined([good]).rows())


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (zlib.compress(bytes(20 << 20)), "inflates to over"),
        (b"not deflated", "cannot be inflated"),
        ([10**9, b"\0", b"\0", [0, 1], b"", 0], "over 1,000 readings"),
        ([1000, b"\0" + b"\x0b" * 900, bytes(901), [0] * 1802, b"", 0], "do not match"),
        ([1, b"\0", b"\0", [0, 1], b"", 0, False, {}, None, False, 7], "bytes"),
    ],
    ids=["bomb", "junk", "rows", "columns", "alerts"],
)
def test_a_small_message_cannot_make_much_work(body, reason):
    with pytest.raises(MALFORMED, match=reason):
        decode_body(msgspec.msgpack.encode(body), compact=True)
