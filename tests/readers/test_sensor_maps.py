"""A station's pavement sensors in columns and in lists, and the drafts for them."""

import json
import random

import pytest

from roadwatch.readers.column_maps import load_map
from roadwatch.readers.convert import convert_rows
from roadwatch.readers.drafting.draft import draft_map
from roadwatch.readers.streams import LineReader
from roadwatch.telemetry.errors import InputError

T = 1_768_233_600
ISO = "2026-01-12T16:00:00Z"
WET_AND_ICY = [(5, "wet"), (-5, "ice")]


def roads(rows, *names):
    return [tuple(row.get(name) for name in names or ("sensor", "surface_temp", "surface_state")) for row in rows]


def station(id, values, rng=None, **more):
    items = [{"id": sensor, "stationId": id, "value": value} for sensor, value in values.items()]
    return {"id": id, "dataUpdatedTime": ISO, "sensorValues": rng.sample(items, len(items)) if rng else items} | more


def test_numbered_columns_need_no_map(read):
    header = "time,air_temp,surface_temp_1,Surface temp 2,surface_state_1,surface_state2\n"
    rows, report = read(f"{header}{T},2,5,-5,wet,ice\n{T + 1},2,,-5,,\n{T + 2},2,,,,\n")
    assert roads(rows) == [("1", 5, "wet"), ("2", -5, "ice"), ("2", -5, None), (None, None, None)]
    assert ({row["air_temp"] for row in rows}, report.lines()) == ({2}, [])


@pytest.mark.parametrize(
    "columns, expected",
    [
        ("surface_temp_1,surface_temp_2,surface_state", [("1", 5, "wet"), ("2", -5, "wet")]),
        ("surface_temp,surface_temp_2,surface_state", [(None, 5, "wet"), ("2", -5, None)]),
    ],
)
def test_a_column_with_no_number_is_shared_unless_it_is_another_sensor(read, columns, expected):
    assert roads(read(f"time,{columns}\n{T},5,-5,wet\n")[0]) == expected


def test_a_map_that_names_a_field_leaves_its_other_columns_unread(read):
    map = 'fields.surface_temp = { column = "surface_temp_1", unit = "F" }'
    rows, report = read(f"time,surface_temp_1,surface_temp_2\n{T},41,23\n", map)
    assert (roads(rows), report.lines()) == ([(None, 5, None)], ["Columns not read: 'surface_temp_2'"])


def test_a_map_names_each_sensors_column_for_files_streams_and_messages(read, map_of):
    map = 'fields.surface_temp = { sensors = { lane = "a", deck = "b", ramp = "c" }, unit = "F", missing = [-99] }'
    text, expected = f"time,a,b\n{T},41,23\n{T + 1},-99,23\n", [("deck", -5), ("lane", 5), ("deck", -5)]
    messages = [{"time": T, "a": 41, "b": 23}, {"a": 1}, {"time": T + 1, "a": -99, "b": 23}]
    readings, report = convert_rows(messages, map_of(map), "s")
    for rows in (read(text, map)[0], LineReader(map_of(map), "s").feed(text).rows(), readings.rows()):
        assert roads(rows, "sensor", "surface_temp") == expected
    assert (report.kept.tolist(), [row for row, _ in report.rejected]) == ([0, 0, 2], [1])


def test_items_are_found_by_id_in_any_order_and_any_batch():
    rng, map = random.Random(0), load_map("digitraffic")
    for _ in range(30):
        fitted = [
            {key: value for key, value in {3: -2, 5: -3, 27: 7, 28: 4}.items() if rng.random() < 0.7} for _ in "abc"
        ]
        others = dict.fromkeys(range(300, 300 + rng.choice([0, 150])), 7)
        messages = [station(id, own | others | {1: 1}, rng) for id, own in enumerate(fitted)]
        rows = list(convert_rows(messages, map)[0].rows())
        assert rows == [row for message in messages for row in convert_rows([message], map)[0].rows()]
        assert roads((row for row in rows if "sensor" in row), "device", "sensor", "surface_temp", "surface_state") == [
            (str(id), sensor, own.get(temp), word if state in own else None)
            for id, own in enumerate(fitted)
            for sensor, temp, state, word in (("1", 3, 27, "ice"), ("2", 5, 28, "salted"))
            if temp in own or state in own
        ]


def test_an_id_that_a_list_holds_twice_is_no_single_value(map_of):
    map = map_of('fields.air_temp = "in.list[kind.name=Air temp].v"')
    lists = [[{"kind": {"name": "air_temp"}, "v": v} for v in values] for values in ([1, 1], [1, 2])]
    readings, report = convert_rows([{"time": T, "in": {"list": items}} for items in (*lists, lists[0][0])], map, "a")
    assert (roads(readings.rows(), "air_temp"), report.blanked_values) == ([(1,), (None,), (1,)], 1)


def test_each_item_can_be_a_sensor_and_two_lists_are_joined_by_id(map_of):
    map = map_of(
        'fields.surface_temp = { column = "t[n=*].v", when = { "t[n=*].error" = "", ok = true } }\n'
        'fields.surface_state = "s[n=*].v"'
    )
    temps = [{"n": 2, "v": -5}, {"n": "1.0", "v": 5}, {"n": 3, "v": 0, "error": 4}, {"v": 9}, {"n": 2, "v": 1}, 7]
    message = {"time": T, "ok": True, "t": temps, "s": [{"n": 1, "v": "wet"}, {"n": "2", "v": "iceWarning"}]}
    readings, report = convert_rows([message, {"time": T, "t": temps}], map, ["a", "b"])
    assert roads(readings.rows()) == [("1", 5, "wet"), ("2", -5, "ice"), (None, None, None)]
    assert report.lines() == ["Blanked 1 surface_temp value; first message, line 1: an item has no 'n'"]


@pytest.mark.parametrize(
    "entry, message",
    [
        ('air_temp.sensors = { 1 = "a" }', "of the whole station"),
        ('air_temp = "a[id=*].b"', "of the whole station"),
        ('grip = { column = "a", sensors = { 1 = "a" } }', "in place of a column"),
        ('grip.sensors = { " " = "a" }', "a sensor's name"),
        ('grip = "a[id=*]"', "have a member after it"),
        ('grip = "a[id=1].b[id=*].c"', "first list"),
        ('grip = { column = "a[id=*].b", plus = "c[id=*].b" }', "first list"),
    ],
)
def test_a_faulty_map_of_sensors_is_refused(map_of, entry, message):
    with pytest.raises(InputError, match=message):
        map_of(f"[fields]\n{entry}")


BY_POSITION = 'time = "dataUpdatedTime"\n[fields]\ndevice = "id"\nsurface_temp = "sensorValues.1.value"'
SHIFTED = [station(1, {1: 1, 3: -2, 27: 7}), station(2, {3: -3, 27: 7})]


def test_a_position_that_holds_another_item_gives_no_value(read, map_of, caplog):
    with pytest.raises(InputError, match=r"line 2: .*sensorValues\[id=3\]\.value"):
        read("\n".join(map(json.dumps, SHIFTED)), BY_POSITION, "a.jsonl")
    column_map = map_of(BY_POSITION)
    results = [convert_rows([message], column_map) for message in SHIFTED]
    assert [(roads(r.rows(), "surface_temp"), report.blanked_values) for r, report in results] == [
        ([(-2,)], 0),
        ([(None,)], 1),
    ]
    assert caplog.text.count("sensorValues[id=3].value") == 1


def test_positions_that_keep_their_items_are_still_read_with_advice(read):
    stations = [station(1, {"a-air": 1, "a-road": -2}), station(2, {"b-air": 1, "b-road": -3})]
    rows, report = read(json.dumps(stations), BY_POSITION, "a.json")
    assert roads(rows, "surface_temp") == [(-2,), (-3,)] and "[id=a-road]" in report.lines()[0]


@pytest.mark.parametrize("seed", range(4))
def test_rows_that_cannot_be_told_apart_keep_the_worse_road_and_say_so(read, seed):
    lanes = random.Random(seed).sample(["5,wet,0.8,-4", "-5,ice,0.2,0", "1,,,", "2,ice_watch,0.5,-1"], 4)
    rows, report = read("time,surface_temp,surface_state,grip,freezing_point\n" + "".join(f"{T},{x}\n" for x in lanes))
    assert roads(rows, "surface_temp", "surface_state", "grip", "freezing_point") == [(-5, "ice", 0.2, 0)]
    assert "log at 2026-01-12 16:00:00 UTC" in report.lines()[1] and "fields.sensor" in report.lines()[1]


@pytest.mark.parametrize("at_once", [1, 2, 3, 8])
@pytest.mark.parametrize("order", [1, -1])
def test_live_rows_that_cannot_be_told_apart_end_with_the_worse_road(map_of, caplog, order, at_once):
    lanes = [{"surface_temp": temp, "surface_state": state} for temp, state in WET_AND_ICY[::order]]
    messages = [{"time": T + step, "device": "a"} | lane for step in range(3) for lane in lanes]
    messages += [{"time": T, "device": "b", "surface_temp": 5, "surface_state": "wet"}] * 2
    pieces = [messages[at : at + at_once] for at in range(0, len(messages), at_once)]
    column_map, reader = map_of(""), LineReader(map_of(""))
    for convert in (
        lambda piece: convert_rows(piece, column_map)[0],
        lambda piece: reader.feed("".join(json.dumps(message) + "\n" for message in piece)),
    ):
        last = {(row["device"], row["time"]): row for piece in pieces for row in convert(piece).rows()}
        assert roads(last.values(), "surface_temp", "surface_state") == [(-5, "ice")] * 3 + [(5, "wet")]
    assert caplog.text.count("fields.sensor") == 1 and ": 3; first a at" in reader.report.lines()[0]


@pytest.mark.parametrize(
    "code, word, state",
    [
        (3, "Dry", "dry"),
        (4, "Trace Moisture", "moist"),
        (5, "WET", "wet"),
        (6, "Chemically Wet", "salted"),
        (7, "Ice Warning", "ice"),
        (8, "iceWatch", "ice_watch"),
        (9, "snow_warning", "snow"),
        (10, "Snow Watch", "ice_watch"),
        (11, "absorption", "moist"),
        (12, "dew", "moist"),
        (13, "frost", "frost"),
        (14, "absorptionAtDewpoint", "moist"),
        (2, "Error", None),
    ],
)
def test_ntcips_states_mean_the_same_as_codes_and_as_words(maps, code, word, state):
    item = {"essPavementSensorIndex": "1", "essSurfaceStatus": str(code)}
    message = {"Id": 1, "End": T, "Value": {"essPavementSensorTable": [item]}}
    coded = convert_rows([message], load_map(maps / "formats" / "ntcip.toml"))[0]
    worded = convert_rows([{"time": T, "surface_state": word}], load_map(None), "a")[0]
    assert roads([*coded.rows(), *worded.rows()], "surface_state") == [(state,)] * 2


def named(**values):
    return [{"id": id, "name": name, "unit": "°C", "value": value} for id, (name, value) in enumerate(values.items())]


EXPORTS = [
    f"station,obtime,tmpf,dwpf,tfs0,tfs0_text,tfs1,tfs1_text\na,{ISO},41,32,41,Wet,23,Ice Warning\n",
    f"site,valid,tmpf,dwpf,tfs0,tfs0_text,tfs1,tfs1_text\na,{ISO},41,32,41,Wet,23,Ice Warning\n",
    "Station,When,Air Temp (F),Dew Point (C),SurfaceTemp1 (F),SurfaceStatus1,SurfaceTemp2 (C),SurfaceStatus2,"
    f"Surface temp min 2 (C),State\na,{ISO},41,0,41,wet,-5,ice,-9,Iowa\n",
    f"station,at,air_c,dew_c,road_temp_c,road_state,bridge_temp_c,bridge_state\na,{ISO},5,0,5,wet,-5,ice\n",
    f"station,at,air_c,dew_c,lane,road_temp_c,road_state\na,{ISO},5,0,1,5,wet\na,{ISO},5,0,2,-5,ice\n",
    {"stations": [station("a", {1: 5, 9: 0, 27: 3, 3: 5, 5: -5, 28: 7})]},
    {"id": "a", "at": ISO}
    | {"values": named(road_state_2="ice", air=5, dew_point=0, road_1=5, road_temp_2=-5, road_state_1="wet")},
    {"station": "a", "at": ISO, "air_c": 5, "dew_c": 0}
    | {"pavement": [{"id": "south", "temp_f": 23, "state": "ice"}, {"id": "north", "temp_f": 41, "state": "wet"}]},
    {"station": "a", "at": ISO, "air_c": 5, "dew_c": 0}
    | {"surfaces": [{"temp_c": 5, "state": "wet"}, {"temp_c": -5, "state": "ice"}]},
]


@pytest.mark.parametrize("export", EXPORTS)
def test_a_draft_reads_each_sensor_with_the_air_and_their_units(read, write, export):
    text, name = (export, "a.csv") if isinstance(export, str) else (json.dumps(export, indent=1), "a.json")
    rows, _ = read(text, "\n".join(draft_map(write(name, text), None, "utf-8")), name)
    assert sorted(roads(rows, "surface_temp", "surface_state"), reverse=True) == WET_AND_ICY
    assert set(roads(rows, "device", "air_temp", "dew_point")) == {("a", 5, 0)}


@pytest.mark.parametrize(
    "text, advice",
    [(EXPORTS[0], "--map iem"), (json.dumps(EXPORTS[5]), "--map digitraffic"), (EXPORTS[1], "roadwatch inspect FILE")],
)
def test_a_user_with_no_map_is_told_how_to_get_one(read, text, advice):
    with pytest.raises(InputError, match=advice):
        read(text)
