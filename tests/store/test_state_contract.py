"""What holds for every `State`: it survives being stored, and it can forget a driver. The data is simulated.

A new part that remembers is held to this as soon as it has a `State`, since the last test fails until one of the
samples here reaches it.
"""

import pkgutil
from importlib import import_module
from typing import get_type_hints

import msgspec
import numpy as np
import pytest
from msgspec.structs import astuple

import roadwatch
from roadwatch.app.recordings import Recording
from roadwatch.app.train import fit
from roadwatch.edge.pipeline import DevicePipeline
from roadwatch.edge.run import AgentState
from roadwatch.edge.simulator.fleet import Fleet
from roadwatch.edge.simulator.network import Network
from roadwatch.edge.simulator.region import DUSK
from roadwatch.models.settings import GroupSettings, ResolvedSettings
from roadwatch.models.state import State
from roadwatch.store.group_settings import with_road_map
from roadwatch.store.packing import pack, unpack
from roadwatch.store.snapshots import pack_snapshot, unpack_snapshot
from roadwatch.store.upgrades import UPGRADES
from roadwatch.stream.engine import Engine, EngineState
from roadwatch.stream.inputs import BundleSwap
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.telemetry.errors import RoadwatchError
from roadwatch.telemetry.lists import Roster
from roadwatch.telemetry.readings import Readings
from tests.roads.maps import street_grid, write_osm

ERASED, KEPT, PSEUDONYM = "driver-01", "driver-02", "d0123456789"
NIGHT = DUSK + 7 * 3600
SETTINGS = GroupSettings(
    driving={"speed_limit": 5},  # so that every moving vehicle has an open alert
    pavement={"places": {"bridge": {"lat": 55.0, "lon": 24.0}}},
)


def new_engine(bundle, road_map):
    roster = Roster([ERASED, KEPT], np.array([[0.0, 10.0], [10.0, 20.0]]), {"spare": (0, 2)})
    return Engine("g", ResolvedSettings(SETTINGS, roster=roster, road_map=road_map), lambda *_: bundle)


@pytest.fixture(scope="module")
def bundle():
    return fit("drivers", Recording(Fleet(4, seed=3).drive(12 * 3600), ResolvedSettings()), "g")


@pytest.fixture(scope="module")
def road_map(tmp_path_factory):
    folder = tmp_path_factory.mktemp("map")
    return with_road_map(ResolvedSettings(), folder, write_osm(folder / "town.osm", street_grid())).road_map


@pytest.fixture(scope="module")
def stored(bundle, road_map):
    """A group with stations, vehicles, a road map and trees, and an agent, each in the middle of a drive."""
    network = Network(4, start=DUSK - 6 * 3600)
    drives = Fleet(4, start=NIGHT, places=network.places).drive(1500)
    engine = new_engine(bundle, road_map)
    engine.apply(BundleSwap(0, "drivers", bundle.id), Outputs())
    engine.apply(Arrivals.on_time(Readings.concat([network.observe(NIGHT + 1500), drives]).in_time_order()), Outputs())
    pipeline = DevicePipeline("g", "van", SETTINGS, ["gps", "engine"])
    driven = Readings.of(range(60), "van", speed=[50] * 60, driver=ERASED)
    pipeline.process({"gps": driven, "engine": Readings.of([58.5], "van", rpm=[900], driver=KEPT)})
    agent = AgentState(pipeline=pipeline.snapshot())
    return {"group": pack_snapshot("group", engine.snapshot()), "agent": pack_snapshot("agent", agent)}


SHAPES = {"group": EngineState, "agent": AgentState}


def load(stored, owner):
    return unpack_snapshot(owner, stored[owner], SHAPES[owner])


def is_unchanged(state, stored, owner):
    """As values and not as bytes, since a whole number may come back as a float."""
    return msgspec.msgpack.decode(pack_snapshot(owner, state)) == msgspec.msgpack.decode(stored[owner])


def parts(value):
    """Every state in it, however deep."""
    if isinstance(value, State):
        yield value
        value = astuple(value)
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ():
        yield from parts(inner)


@pytest.mark.parametrize("owner", UPGRADES)
def test_a_state_is_stored_whole(stored, owner):
    assert is_unchanged(load(stored, owner), stored, owner)


def test_a_restored_engine_remembers_all_that_the_saved_one_did(stored, bundle, road_map):
    engine = new_engine(bundle, road_map)
    engine.restore(load(stored, "group"))
    assert is_unchanged(engine.snapshot(), stored, "group")


@pytest.mark.parametrize("owner", UPGRADES)
def test_no_part_holds_the_name_of_a_driver_whom_it_has_forgotten(stored, owner):
    state = load(stored, owner)
    state.forget_driver(lambda name: PSEUDONYM if name == ERASED else name)
    assert ERASED.encode() in stored[owner]
    assert [type(part).__name__ for part in parts(state) if ERASED.encode() in pack(part)] == []
    assert pack(state).count(KEPT.encode()) == stored[owner].count(KEPT.encode())


@pytest.mark.parametrize("owner", UPGRADES)
def test_forgetting_nobody_changes_nothing(stored, owner):
    state = load(stored, owner)
    state.forget_driver(lambda name: name)
    assert is_unchanged(state, stored, owner)


@pytest.mark.parametrize("owner", UPGRADES)
def test_a_later_format_is_refused(stored, owner):
    later = unpack(stored[owner])
    later["format"] += 1
    with pytest.raises(RoadwatchError, match="from a newer roadwatch"):
        unpack_snapshot(owner, pack(later), SHAPES[owner])


def test_every_part_that_remembers_has_a_state_and_the_samples_reach_it(stored):
    names = [module.name for module in pkgutil.walk_packages(roadwatch.__path__, "roadwatch.")]
    modules = [import_module(name) for name in names if not name.endswith("__main__")]
    classes = {found for module in modules for found in vars(module).values() if isinstance(found, type)}
    states = {found for found in classes if issubclass(found, State)}
    remembering = [found for found in classes if {"snapshot", "restore"} <= vars(found).keys()]
    assert {get_type_hints(found.snapshot)["return"] for found in remembering} <= states
    assert states - {type(part) for owner in UPGRADES for part in parts(load(stored, owner))} == {State}
