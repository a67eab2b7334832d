import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from roadwatch.store.packing import pack, unpack

_NUMBER = (
    st.just(-0.0)
    | st.floats()
    | st.builds(round, st.floats(-4e4, 4e4) | st.floats(1e9, 4e9), st.sampled_from([0, 1, 2, 6]))
)


@settings(max_examples=300)
@given(st.lists(_NUMBER, min_size=1, max_size=4), st.sampled_from([np.tile, np.repeat]), _NUMBER)
def test_a_long_column_comes_back_exactly(values, spread, stray):
    column = spread(values, 600)
    column[1] = stray  # between the rows that are sampled
    assert repr(unpack(pack(column)).tolist()) == repr(column.tolist())


@given(st.lists(st.none() | st.text(max_size=3), min_size=1, max_size=4), st.sampled_from([np.tile, np.repeat]))
def test_a_long_column_of_texts_comes_back_exactly(texts, spread):
    column = spread(np.array(texts, dtype=object), 600)
    np.testing.assert_array_equal(unpack(pack(column)), column, strict=True)
