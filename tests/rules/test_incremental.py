import math

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roadwatch.models import IncrementalMiner, association_rules, frequent_itemsets
from roadwatch.models.rules.incremental import IncrementalMinerState
from roadwatch.store.packing import pack, typed, unpack
from roadwatch.telemetry.errors import InputError

items = st.sampled_from([0, 1, "ice", "fog", ("light", "dark"), ("light", "day")])
timed_rows = st.lists(st.tuples(st.lists(items, max_size=5), st.integers(-6, 2)), max_size=12)
steps = st.lists(st.tuples(st.sampled_from(["one", "many", "restart"]), timed_rows), max_size=8)


@settings(max_examples=100)
@given(steps, st.integers(1, 25), st.sampled_from([math.inf, 0, 4, 15]))
def test_the_rules_are_the_batch_miners_on_the_window(steps, window, max_age):
    miner, seen = IncrementalMiner(window, max_age), []
    for way, new in steps:
        rows, times = [row for row, _ in new], [len(seen) + place + delay for place, (_, delay) in enumerate(new)]
        seen += zip(rows, times, strict=True)
        if way == "restart":
            state, miner = pack(miner.snapshot()), IncrementalMiner(window, max_age)
            miner.restore(typed(unpack(state), IncrementalMinerState))
        if way == "many":
            miner.learn_many(rows, times)
        else:
            for row, time in zip(rows, times, strict=True):
                miner.learn_one(row, time)
        expected = [row for row, time in seen[-window:] if time >= max(t for _, t in seen) - max_age]
        assert list(miner.rules([0, 1], 0.1, 0.3)) == list(association_rules(expected, [0, 1], 0.1, 0.3))
        assert list(miner.itemsets(0.2)) == list(frequent_itemsets(expected, 0.2))


@pytest.mark.parametrize("limit", [{"window": 100}, {"max_age": 100}])
def test_memory_stays_bounded_when_every_item_is_new(limit):
    miner = IncrementalMiner(**limit)
    for number in range(5000):
        miner.learn_one([number, "always"], time=number)
    state = miner.snapshot()
    assert 100 <= len(state.times) < len(state.items) < 130


def test_dicts_and_frames_mix_and_a_column_may_be_asked_for_before_it_is_seen():
    miner = IncrementalMiner()
    miner.learn_one({"light": "day"})
    assert len(miner.rules("injury", 0.5, 0.5)) == 0
    miner.learn_one({"light": "dark", "injury": "fatal"})
    miner.learn_many(pd.DataFrame({"injury": ["fatal"], "light": ["dark"]}))
    assert [(rule.body, rule.hits) for rule in miner.rules("injury", 0.5, 0.5)] == [((("light", "dark"),), 2)]


def test_a_refused_transaction_leaves_the_window_as_it_was():
    miner = IncrementalMiner(max_age=10)
    miner.learn_one(["ice"], time=0)
    for refused in (
        lambda: miner.learn_one(["fog"]),
        lambda: miner.learn_one("fog", time=1),
        lambda: miner.learn_many([["fog"]], [math.nan]),
        lambda: miner.restore({"version": 0}),
    ):
        with pytest.raises(InputError):
            refused()
    assert list(miner.itemsets(0.1)) == [(("ice",), 1)]


@pytest.mark.parametrize("zone", [None, "Europe/Oslo"])
def test_datetimes_count_in_seconds(zone):
    times = pd.Series(pd.date_range("2026-01-01", periods=10, freq="min", tz=zone))
    many, one = IncrementalMiner(window=1e3, max_age=150), IncrementalMiner(max_age=150)
    many.learn_many([["ice"]] * 10, times)
    for time in times:
        one.learn_one(["ice"], time)
    expected = [time.timestamp() for time in times[-3:]]
    assert many.contents()[1].tolist() == one.contents()[1].tolist() == expected
    with pytest.raises(InputError, match="10 times for 2 transactions"):
        many.learn_many([["ice"]] * 2, times)


def test_a_snapshot_is_restored_as_it_is_or_as_a_dict():
    miner = IncrementalMiner()
    miner.learn_many([{"road": "icy"}, {"road": "icy", "light": "dark"}])
    for state in (miner.snapshot(), {"version": 1, **unpack(pack(miner.snapshot()))}):
        restored = IncrementalMiner()
        restored.restore(state)
        assert list(restored.itemsets(0.5)) == list(miner.itemsets(0.5))
