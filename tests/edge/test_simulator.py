import numpy as np

from roadwatch.edge.simulator.fleet import Fleet
from roadwatch.edge.simulator.network import Network
from roadwatch.edge.simulator.region import DUSK
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.readings import Readings


def test_a_seed_gives_the_same_readings_however_the_run_is_cut():
    fleet, network = Fleet(5, seed=3), Network(3, start=DUSK, seed=3)
    drive = Readings.concat([fleet.drive(70), fleet.drive(230)])
    night = Readings.concat([network.observe(DUSK + 1000), network.observe(DUSK + 7200)])
    assert list(drive.rows()) == list(Fleet(5, seed=3).drive(300).rows())
    assert list(night.rows()) == list(Network(3, start=DUSK, seed=3).observe(DUSK + 7200).rows())
    assert list(drive.rows()) != list(Fleet(5, seed=4).drive(300).rows())


def test_every_value_is_possible():
    for readings in Fleet(50).drive(600), Network(9).observe(DUSK + 86_400):
        for name, column in readings.columns.items():
            field = FIELDS[name]
            if field.choices:
                assert set(column) <= set(field.choices), name
            elif not field.text:
                assert field.low <= column.min() <= column.max() <= field.high, name


def test_positions_follow_speed_and_heading():
    drive = Fleet(20).drive(900)
    lat, lon, speed, heading = (drive.columns[name].reshape(-1, 20) for name in ("lat", "lon", "speed", "heading"))
    moved = (np.diff(lat, axis=0) + 1j * np.diff(lon, axis=0) * np.cos(np.radians(lat[1:]))) * 111_195
    velocity = speed / 3.6 * np.exp(1j * np.radians(heading))
    assert np.abs(moved - (velocity[1:] + velocity[:-1]) / 2).max() < 2.5


def test_hot_tempered_drivers_brake_harder_and_speed_more():
    fleet = Fleet(60)
    drive = fleet.drive(3600)
    speed, limit = (drive.columns[name].reshape(-1, 60) for name in ("speed", "speed_limit"))
    calm, hot = fleet.temper < 0.1, fleet.temper > 0.5
    for habit in np.diff(speed, axis=0) / 3.6 < -3.5, speed > limit + 8:
        assert habit[:, hot].mean() > 3 * habit[:, calm].mean()


def test_wet_roads_freeze_one_after_another_during_the_night():
    network = Network(6)
    assert network.observe(DUSK).columns["surface_temp"].min() > 0
    states = network.observe(DUSK + 12 * 3600).columns["surface_state"].reshape(-1, 6)
    assert set(states[0]) == {"wet"}
    assert set(states[-1]) == {"ice"}
    assert len(set((states == "ice").argmax(axis=0))) > 3
