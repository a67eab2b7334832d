"""The engine in process, on simulated vehicles and stations in one group."""

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roadwatch.edge.simulator.fleet import Fleet
from roadwatch.edge.simulator.network import Network
from roadwatch.edge.simulator.region import DUSK
from roadwatch.models.settings import ResolvedSettings
from roadwatch.store.snapshots import pack_snapshot, unpack_snapshot
from roadwatch.stream.engine import Engine, EngineState
from roadwatch.stream.inputs import Tick, pack_input, unpack_input
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.events import Alert, Forecast, Trip
from roadwatch.telemetry.readings import Readings
from roadwatch.testing import replay
from tests.rig import essentials, read_alerts, write_recording

NIGHT = DUSK + 7 * 3600


@pytest.fixture(scope="module")
def night():
    network = Network(4, start=DUSK - 6 * 3600)
    fleet = Fleet(6, start=NIGHT, places=network.places)
    return Readings.concat([network.observe(NIGHT + 1500), fleet.drive(1500)]).in_time_order()


def run(readings, steps):
    """`steps` says what follows each cut: nothing, a tick, or a restart from a snapshot."""
    arrivals, out = Arrivals.on_time(readings), Outputs()
    engine, start = Engine("g", ResolvedSettings(), lambda *_: None), 0
    for end, step in [*sorted(steps.items()), (len(readings), "nothing")]:
        engine.apply(unpack_input(pack_input(arrivals[start:end])), out)
        start = end
        if step == "tick":
            engine.apply(Tick((engine.now + float(arrivals.now[end])) / 2), out)
        elif step == "restart":
            state = unpack_snapshot("group", pack_snapshot("group", engine.snapshot()), EngineState)
            engine = Engine("g", ResolvedSettings(), lambda *_: None)
            engine.restore(state)
    return sorted(repr(event) for event in out.events if isinstance(event, Alert | Forecast | Trip))


@pytest.fixture(scope="module")
def in_one_batch(night):
    return run(night, {})


@settings(max_examples=12)
@given(
    st.dictionaries(
        st.integers(1, 400) | st.integers(1, 9000), st.sampled_from(["nothing", "tick", "restart"]), max_size=25
    )
)
def test_the_same_input_gives_the_same_outputs_however_it_is_batched(night, in_one_batch, steps):
    assert run(night, steps) == in_one_batch


def test_a_groups_own_stations_warn_its_vehicles(night):
    assert {"icing", "ice_ahead", "speeding"} <= {alert.kind for alert in replay(night).alerts}


def test_a_frame_a_file_and_the_command_agree(night, tmp_path, roadwatch):
    file = write_recording(tmp_path / "night.jsonl", night)
    roadwatch("replay", file, "--alerts", "alerts.jsonl")
    expected = essentials(read_alerts(tmp_path / "alerts.jsonl"))
    assert essentials(replay(file).alerts) == essentials(replay(pd.DataFrame(night.rows())).alerts) == expected


def test_readings_before_since_only_warm_up(night):
    since = pd.Timestamp(NIGHT + 600, unit="s", tz="UTC")
    result = replay(night, since=since.isoformat())
    assert result.revisions
    assert min(alert.end or since for alert in result.revisions) >= since - pd.Timedelta("20min")
    assert len(result.revisions) < len(replay(night).revisions)


def test_a_misspelt_setting_or_models_folder_is_an_error(night, tmp_path):
    with pytest.raises(InputError, match="drivng"):
        replay(night, settings={"drivng": {}})
    with pytest.raises(InputError, match="no live bundle"):
        replay(night, models=tmp_path)
