"""A speed in the settings says its unit, and one that could mean two things is refused."""

import json

import pytest

from roadwatch.edge.pipeline import DevicePipeline
from roadwatch.models.driving.settings import parse_condition
from roadwatch.models.settings import GroupSettings, ResolvedSettings
from roadwatch.settings import load_settings, settings_from
from roadwatch.store.group_settings import resolve
from roadwatch.store.packing import pack, typed, unpack
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.readings import Readings

MPH = {"speed_unit": "mph"}


def plain(key):
    return lambda speed: {"driving": {key: speed}}, lambda group: getattr(group.driving, key)


def condition(clause):
    return (
        lambda speed: {"driving": {"rules": {"stall": {clause: [f"speed > {speed}"]}}}},
        lambda group: parse_condition(getattr(group.driving.rules["stall"], clause)[0])[2],
    )


# For each setting: how to write it, and how to read it back.
SPEEDS = {
    **{key: plain(key) for key in ("speed_limit", "speeding_margin", "speeding_critical", "ice_speed")},
    **{clause: condition(clause) for clause in ("when", "then")},
    "top_speed": (
        lambda speed: {"driving": {"classes": {"van": {"top_speed": speed}}}},
        lambda group: group.driving.classes["van"].top_speed,
    ),
    "speed_bands": (lambda speed: {"trees": {"speed_bands": [speed]}}, lambda group: group.trees.speed_bands[0]),
}


def stored(settings):
    return typed(unpack(pack(ResolvedSettings(settings))), ResolvedSettings).settings


@pytest.mark.parametrize("key", SPEEDS)
def test_each_speed_takes_a_unit_and_comes_back_from_the_journal_unchanged(key):
    write, read = SPEEDS[key]
    for unit, written, kmh in [("mph", "65 mph", 104.60736), ("mph", "100km/h", 100), ("km/h", "65 MPH", 104.60736)]:
        group = settings_from({"groups": {"vans": {"speed_unit": unit, **write(written)}}}).group("vans")
        assert read(group) == pytest.approx(kmh) and stored(group) == group
    assert read(settings_from({"defaults": write(65)}).group("vans")) == 65


@pytest.mark.parametrize("key", SPEEDS)
def test_a_bare_speed_is_refused_in_mph_wherever_the_two_were_written(key):
    bare = SPEEDS[key][0](65)
    for values, where in [
        ({"groups": {"vans": MPH | bare}}, "groups.vans"),
        ({"defaults": MPH | bare}, "defaults"),
        ({"defaults": MPH, "groups": {"vans": bare}}, "groups.vans"),
        ({"defaults": bare, "groups": {"vans": MPH}}, r"groups.vans\S* \(from defaults\)"),
    ]:
        with pytest.raises(InputError, match=f'{where}.*write "65 mph".*40 mph.*write "65 km/h"') as refusal:
            settings_from(values)
        assert key in str(refusal.value)


@pytest.mark.parametrize("key", SPEEDS)
def test_a_bare_speed_that_an_earlier_release_journalled_is_still_km_an_hour(key):
    write, read = SPEEDS[key]
    assert read(typed({"settings": MPH | write(65)}, ResolvedSettings).settings) == 65


def test_the_defaults_zero_and_other_gauges_need_no_unit():
    driving = {"speeding_margin": 0, "rules": {"idling": {"for_s": 9}, "stall": {"when": ["speed > 0", "rpm > 9"]}}}
    group = settings_from({"defaults": MPH | {"driving": driving | {"classes": {"van": {"braking": 0.3}}}}}).defaults
    assert parse_condition(group.driving.rules["idling"].when[0]) == ("speed", "<", 5)
    assert (group.driving.classes["van"].top_speed, group.driving.ice_speed) == (200, 50)


@pytest.mark.parametrize("written", ["fast", "65 kg", "mph", "-5 mph", "0 mph", "nan", "1e999 mph", True, [65]])
def test_what_is_no_speed_is_refused(written):
    with pytest.raises(InputError, match="speed_limit"):
        settings_from({"defaults": {"driving": {"speed_limit": written}}})


def test_a_variable_follows_the_same_rule(tmp_path, monkeypatch):
    (file := tmp_path / "roadwatch.toml").write_text('[groups.vans]\nspeed_unit = "mph"')
    monkeypatch.setenv("ROADWATCH_GROUPS__VANS__HAZARDS_FROM", '["roads"]')
    monkeypatch.setenv("ROADWATCH_GROUPS__VANS__DRIVING__SPEED_LIMIT", "50 mph")
    group = load_settings(file).group("vans")
    assert (group.driving.speed_limit, group.hazards_from) == (80.4672, ["roads"])
    monkeypatch.setenv("ROADWATCH_GROUPS__VANS__DRIVING__SPEED_LIMIT", "50")
    with pytest.raises(InputError, match='write "50 mph"'):
        load_settings(file)


def test_a_zones_limit_follows_the_rule_in_the_worker_and_the_agent(tmp_path):
    def with_zone(limit):
        shape = {"type": "Polygon", "coordinates": [[[23, 54], [25, 54], [25, 56], [23, 56]]]}
        zone = {"type": "Feature", "geometry": shape, "properties": {"speed_limit": limit}}
        (file := tmp_path / "zones.json").write_text(json.dumps(zone))
        return GroupSettings(speed_unit="mph", driving={"zones": file})

    def agent(settings):
        return DevicePipeline("vans", "van", settings, ["gps"])

    for start in (resolve, agent):
        with pytest.raises(InputError, match=r'feature 1.*write "30 mph"'):
            start(with_zone(30))
        with pytest.raises(InputError, match="from 1 to 300 km/h"):
            start(with_zone("200 mph"))
    seconds = range(1_768_316_400, 1_768_316_440)
    lat = [55 + (second - seconds[0]) * 20 / 111_195 for second in seconds]
    drive = Readings.of(seconds, "van", lat=lat, lon=24, speed=72)
    alerts = agent(with_zone("30 mph")).process({"gps": drive}, flush=True).alerts
    assert alerts[-1].message == "Speeding: 45 mph where the limit is 30 mph"
