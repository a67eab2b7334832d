import tomllib

import pytest

from roadwatch.readers.drafting.draft import draft_map

EXPORT = """Station;Date;Clock;Road surface temperature (°F);Wind speed;State of the art
Hill 1;01.02.2024;10:00;33,8;4,5;x
Hill 1;02.02.2024;10:00;-999;5,5;y
"""


def drafted(path, timezone=None):
    return tomllib.loads("\n".join(draft_map(path, timezone, "utf-8")))


def test_a_draft_leaves_open_what_the_file_does_not_say_and_works_once_answered(roadwatch, write):
    write("export.csv", EXPORT)
    draft = roadwatch("inspect", "export.csv").stdout
    write("map.toml", draft)
    refusal = roadwatch("inspect", "export.csv", "--map", "map.toml", status=2).stderr
    assert "timezone, time.format, fields.wind_speed.unit" in refusal

    for key, answer in (("timezone", "Europe/Oslo"), ("format", "%d.%m.%Y %H:%M"), ("unit", "m/s")):
        draft = draft.replace(f'{key} = "?"', f'{key} = "{answer}"')
    write("map.toml", draft)
    shown = roadwatch("inspect", "export.csv", "--map", "map.toml").stdout
    assert "From 2024-02-01 09:00:00 to 2024-02-02 09:00:00 UTC" in shown
    assert "1, 1, 1 C" in shown and "Blanked" not in shown and "Columns not read: 'State of the art'" in shown


def test_a_day_above_twelve_settles_the_order(write):
    draft = drafted(write("export.csv", EXPORT.replace("02.02.", "02.13.")), "UTC")
    assert (draft["timezone"], draft["time"]) == ("UTC", {"column": ["Date", "Clock"], "format": "%m.%d.%Y %H:%M"})


def test_a_draft_reaches_into_json_and_knows_the_shipped_maps(write):
    feed = '{"items": [{"ts": 1706781600000, "gps": {"speed_mph": 3}, "road": [{"surfaceState": 4}]}]}'
    draft = drafted(write("feed.json", feed))
    assert (draft["records"], draft["time"]) == ("items", {"column": "ts", "unit": "ms"})
    assert draft["fields"] == {
        "speed": {"column": "gps.speed_mph", "unit": "mph"},
        "surface_state": {"column": "road.0.surfaceState", "codes": {"4": "?"}},
    }
    assert drafted(write("phone.jsonl", '{"_type": "location", "tst": 1706781600}'))["extends"] == "owntracks"


def test_a_missing_file_is_bad_input(roadwatch):
    assert "nowhere.csv: no such file" in roadwatch("inspect", "nowhere.csv", status=2).stderr


def test_the_public_exports_need_only_what_they_do_not_state(shared_data):
    stockholm = drafted(shared_data / "stockholm", "UTC+1")
    assert "?" not in str(stockholm)
    assert stockholm["fields"]["air_temp"] == {"column": "T2m (deg C)", "unit": "C", "missing": [-99]}
    curitiba = drafted(shared_data / "curitiba" / "driver_A.csv.gz")
    assert curitiba["time"] == {"column": ["DAY", "?"], "format": "%d/%m/%Y %H:%M:%S"}  # it has two clocks
    assert curitiba["fields"]["speed_limit"] == {"column": "LIMITE_VEL", "unit": "?", "missing": ["NPI"]}


@pytest.mark.parametrize("date", ["2026-01-13", "2026/01/13", "01/13/2026", "13.01.2026"])
@pytest.mark.parametrize("hour", ["Hour", "Hr", "Hour (UTC)"])
def test_a_draft_joins_a_date_in_any_spelling_to_its_column_of_hours(roadwatch, write, date, hour):
    write("log.csv", f"Date,{hour},Air (C),Pavement (C)\n" + "".join(f"{date},{n},1,-1\n" for n in range(1, 25)))
    write("map.toml", roadwatch("inspect", "log.csv", "--draft", "--timezone", "UTC").stdout)
    shown = roadwatch("inspect", "log.csv", "--map", "map.toml").stdout
    assert "From 2026-01-13 01:00:00 to 2026-01-14 00:00:00 UTC" in shown
