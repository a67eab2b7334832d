import msgspec
from hypothesis import given
from hypothesis import strategies as st

from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.wire import Batch, Joiner, encode_body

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
