"""Settings are an input: an edit takes effect while the worker runs, and recovery uses those of the time."""

import json
import time
from unittest.mock import Mock

import httpx
import pytest

from roadwatch.stream.weather_poller import poll_weather
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.events import Quarantined, StationStatus, moment
from tests.rig import Rig
from tests.servers import free_port, is_listening, wait_for
from tests.worker.bench import NOW, weather

LIMIT = "[defaults.driving]\nspeed_limit = {}\n"
ROSTERED = '[defaults]\ntimezone = "UTC"\n[defaults.driving]\nspeed_limit = 80\nroster = "roster.csv"\n'
ROSTER = "device,driver,start,end\nv,{},2027-01-01 00:00,2027-12-31 00:00\n"
OVERLAP = "v,driver-09,2027-01-10 00:00,2027-01-20 00:00\n"


def zone(limit):
    square = {"type": "Polygon", "coordinates": [[[9, 49], [11, 49], [11, 51], [9, 51]]]}
    return json.dumps({"type": "Feature", "properties": {"name": "depot", "speed_limit": limit}, "geometry": square})


def speed_for_a_while(bench):
    bench.drive(20, speed=100)
    for speed in range(98, 60, -2):
        bench.drive(1, speed=speed)
    bench.drive(20, speed=60)


def test_an_alert_that_is_open_at_a_crash_ends_when_the_limit_has_been_raised(bench):
    bench.start(LIMIT.format(80)).drive(20, speed=100)
    (opened,) = bench.alerts("speeding")
    bench.start(LIMIT.format(130)).drive(30, speed=100)
    (ended,) = bench.alerts("speeding")
    assert (ended.id, opened.end) == (opened.id, None)
    assert NOW + 19 <= ended.end.timestamp() <= NOW + 22


def test_recovery_does_not_judge_earlier_readings_by_a_later_limit(bench):
    bench.start(LIMIT.format(130)).drive(20, speed=100)
    bench.edit("bench.toml", LIMIT.format(80))
    bench.drive(5, speed=100)
    bench.start().drive(15, speed=100)
    (alert,) = bench.alerts("speeding")
    assert (alert.revision, alert.start.timestamp() > NOW + 20) == (0, True)


def test_an_edited_roster_names_the_next_alerts_driver(bench):
    bench.edit("roster.csv", ROSTER.format("driver-01"))
    speed_for_a_while(bench.start(ROSTERED))
    bench.edit("roster.csv", ROSTER.format("driver-02"))
    speed_for_a_while(bench)
    assert [alert.driver for alert in bench.alerts("speeding")] == ["driver-01", "driver-02"]


def test_an_edited_zone_file_sets_the_limit(bench):
    bench.edit("zones.json", zone(120))
    bench.start('defaults.driving.zones = "zones.json"')
    for limit, expected in ((120, []), (30, [30])):
        bench.edit("zones.json", zone(limit))
        for _ in range(20):
            bench.drive(1, speed=60, lat=50 + (bench.now - NOW) * 0.00015, lon=10)
        assert [alert.evidence["threshold"] for alert in bench.alerts("speeding")] == expected


def test_an_edited_station_list_renames_and_moves_a_station(bench):
    bench.edit("stations.csv", "device,name,lat,lon\ns,Old bridge,50,10\n")
    bench.start('defaults.stations = "stations.csv"').cycle(weather(NOW))
    bench.run_until(NOW + 900, weather(NOW + 900))
    bench.edit("stations.csv", "device,name,lat,lon\ns,New bridge,51,11\n")
    bench.run_until(NOW + 2000, weather(NOW + 1800))
    first, *_, last = bench.events(StationStatus)
    assert [(status.name, status.lat) for status in (first, last)] == [("Old bridge", 50), ("New bridge", 51)]
    assert len(bench.alerts("icing")) == 1


def test_an_edited_map_reads_the_next_message(bench):
    bench.edit("map.toml", '[fields]\nspeed = "v"')
    bench.start('defaults.map = "map.toml"').drive(1, v=10)
    bench.edit("map.toml", '[fields]\nspeed = { column = "v", unit = "m/s" }')
    bench.drive(1, v=10)
    assert [row["speed"] for row in bench.rows()] == [10, 36]


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("roster.csv", ROSTER.format("driver-01") + OVERLAP, "line 3: v already has another driver"),
        ("roster.csv", None, "roster.csv"),
        ("roster.csv", "\0\1\2", "roster.csv"),
        ("bench.toml", ROSTERED + "speed_limt = 130", "speed_limt"),
        ("bench.toml", ROSTERED + "[groups", "bench.toml"),
        ("bench.toml", None, "bench.toml"),
        ("bench.toml", "", "has been emptied"),
        ("bench.toml", ROSTERED + '[groups.g]\ncountry = "XX"\ndriving.speed_limit = 130', "no calendar for 'XX'"),
        ("bench.toml", ROSTERED + 'zones = "absent.json"', "absent.json"),
    ],
    ids=range(9),
)
def test_a_bad_edit_is_reported_until_it_is_mended_and_changes_nothing(bench, caplog, file, text, cause):
    bench.edit("roster.csv", ROSTER.format("driver-01"))
    bench.start(ROSTERED).drive(1, speed=100)
    good = (bench.folder / file).read_text()
    bench.edit(file, text)
    speed_for_a_while(bench)
    assert [alert.driver for alert in bench.alerts("speeding")] == ["driver-01"]
    (reported,) = bench.alerts("settings_error")
    assert cause in reported.message and reported.end is None
    assert sum(cause in record.getMessage() for record in caplog.records) == 1
    bench.edit(file, good)
    assert [(alert.id, bool(alert.end)) for alert in bench.alerts("settings_error")] == [(reported.id, True)]


def test_the_last_good_version_outlasts_a_restart(bench):
    bench.edit("roster.csv", ROSTER.format("driver-01"))
    bench.edit("map.toml", '[fields]\nspeed = "speed"\nrpm = "revs"')
    bench.start(ROSTERED.replace("[defaults]", '[defaults]\nmap = "map.toml"')).drive(1, speed=100)
    bench.edit("roster.csv", ROSTER.format("driver-01") + OVERLAP)
    bench.edit("map.toml", "[fields")
    speed_for_a_while(bench.start())
    bench.drive(1, revs=900)
    assert [alert.driver for alert in bench.alerts("speeding")] == ["driver-01"]
    assert (bench.rows()[-1]["rpm"], len(bench.alerts("settings_error"))) == (900, 1)


def test_a_new_group_gets_the_last_good_defaults_after_a_restart(bench):
    bench.edit("roster.csv", ROSTER.format("driver-01"))
    bench.start(ROSTERED).drive(1, speed=100)
    bench.edit("roster.csv", ROSTER.format("driver-01") + OVERLAP)
    bench.start().drive(20, "new/v/telemetry", speed=100)
    assert [(alert.group, alert.driver) for alert in bench.alerts("speeding")] == [("new", "driver-01")]


def test_bad_files_with_no_last_good_version_are_refused_at_the_start(bench):
    bench.drive(1, speed=1)
    with pytest.raises(InputError, match=r"absent\.toml"):
        bench.start('groups.vans.map = "absent.toml"')


def test_a_worker_whose_last_group_is_taken_out_does_not_take_all(bench):
    bench.start('worker.groups = ["g"]').drive(1, speed=1)
    bench.edit("bench.toml", "worker.groups = []")
    bench.drive(1, "other/v/telemetry", speed=1)
    assert (bench.stored("other"), len(bench.alerts("settings_error"))) == (0, 1)


def test_an_alert_about_a_bad_roster_names_no_driver(bench, caplog):
    bench.edit("roster.csv", ROSTER.format("driver-01"))
    bench.start(ROSTERED).drive(1, speed=1)
    bench.edit("roster.csv", ROSTER.format("driver-01") + "w,2027-01-01 00:00,driver-02,\n")
    (alert,) = bench.alerts("settings_error")
    assert "line 3" in alert.message and "driver-02" not in alert.message and "driver-02" in caplog.text


def test_a_bad_roster_before_a_fleets_first_reading_stops_no_other_group(bench):
    bench.edit("roster.csv", ROSTER.format("driver-01"))
    bench.start(ROSTERED.replace("defaults", "groups.vans")).cycle(weather(NOW))
    bench.edit("roster.csv", ROSTER.format("driver-01") + OVERLAP)
    bench.drive(20, "vans/v/telemetry", speed=100)
    bench.run_until(NOW + 1000, weather(NOW + 900))
    kinds = ("icing", "speeding", "settings_error")
    assert [[alert.group for alert in bench.alerts(kind)] for kind in kinds] == [["g"], ["vans"], ["vans"]]
    assert not bench.events(Quarantined)


def test_a_file_that_is_still_being_written_is_not_used(bench):
    bench.start(LIMIT.format(80))
    before = bench.live.current
    for text in ("", LIMIT.format(9), LIMIT.format(90)):
        bench.config.write_text(text)
        bench.live.check()
        assert bench.live.current is before
    bench.live.check()
    assert bench.live.current.of("g").resolved.settings.driving.speed_limit == 90


def test_an_error_does_not_tell_one_group_the_name_of_another(bench):
    bench.drive(1, speed=1)
    bench.edit("bench.toml", "[groups.rival]\nspeed_unit = 3")
    assert "rival" not in bench.alerts("settings_error")[0].message


def test_a_weather_key_stays_out_of_the_journal(bench):
    bench.start('[defaults.pavement.weather]\nurl = "http://127.0.0.1:9/?k=SECRET"\napi_key = "SECRET"')
    bench.cycle(weather(NOW))
    assert b"retrain_days" in bench.journal.snapshot("g") and b"SECRET" not in bench.journal.snapshot("g")


def test_a_weather_file_that_cannot_be_opened_only_warns(bench, caplog, monkeypatch):
    def refuse(path, *_):
        raise PermissionError(13, "Permission denied", str(path))

    (file := bench.folder / "weather.csv").touch()
    bench.start(f'defaults.pavement.weather.file = "{file}"').cycle(weather(NOW))
    monkeypatch.setattr("roadwatch.readers.files._ProgressFile", refuse)  # chmod would not stop root
    poll_weather(bench.worker.groups, Mock(wait=Mock(side_effect=[False, True])))
    assert "goes on without a new weather forecast: [Errno 13]" in caplog.text


def test_a_change_that_needs_a_restart_says_so(bench, caplog):
    bench.edit("bench.toml", 'worker.name = "other"\nstore.retention_days = 1')
    assert "The change to store, worker.name takes effect when" in caplog.text
    assert bench.live.current.worker.name == "worker"


def test_erasure_takes_the_settings_that_serve_takes(tmp_path, roadwatch):
    """The roster's local times need a zone, which only the map gives."""
    (tmp_path / "map.toml").write_text('timezone = "Europe/Vilnius"')
    (tmp_path / "roster.csv").write_text(ROSTER.format("driver-01").replace("2027-01", "2020-01"))
    (tmp_path / "roadwatch.toml").write_text('[defaults]\nmap = "map.toml"\ndriving.roster = "roster.csv"')
    (tmp_path / "v.csv").write_text("time,speed\n" + "".join(f"2024-05-01 10:00:{s:02},50\n" for s in range(60)))
    roadwatch("import", "v.csv", "--group", "g")
    roadwatch("import", "v.csv", "--group", "other", "--device", "w")  # which has a copy of the roster too
    assert b"driver-01" in (tmp_path / "roadwatch-data/journal.sqlite").read_bytes()
    (tmp_path / "roster.csv").write_text("not a roster")
    roadwatch("erase-driver", "driver-01", "--group", "g", "--yes")
    assert not [file for file in (tmp_path / "roadwatch-data").glob("*.*") if b"driver-01" in file.read_bytes()]


def test_a_fleet_that_begins_to_listen_to_another_workers_stations_is_subscribed_to_their_hazards(tmp_path, mosquitto):
    with Rig(tmp_path, mosquitto) as rig:
        worker, client, now = rig.worker("--group", "vans"), rig.listen("alerts"), time.time()
        hazard = {"type": "hazard", "group": "roads", "alert_id": "a", "station": "s", "name": "Bridge"}
        hazard |= {"lat": 50.02, "lon": 10, "severity": "critical", "mechanism": "wet_road"}
        hazard |= {"issued": moment(now).isoformat(), "expires": moment(now + 3600).isoformat()}
        client.publish("vans/v/telemetry", {"time": now - 60, "speed": 0})
        rig.wait_for_count("vans", 1)
        rig.config.write_text('groups.vans.hazards_from = ["roads"]')
        wait_for(lambda: "now uses the changed settings" in worker.log.read_text(), "the edit")

        def is_warned():
            client.publish("roads/s/hazard", hazard)
            driven = time.time() - now
            row = {"time": now + driven, "speed": 40, "heading": 0, "lat": 50 + driven * 0.0001, "lon": 10}
            client.publish("vans/v/telemetry", row)
            return "ice_ahead" in [alert.kind for alert in client.alerts()]

        wait_for(is_warned, "a warning of ice")


def test_a_running_serve_follows_its_settings_file(tmp_path, mosquitto):
    ports = [free_port(), free_port()]
    console = '[console]\nhttp = "127.0.0.1:{}"\n'.format
    with Rig(tmp_path, mosquitto, settings=console(ports[0])) as rig:
        served, client = rig.serve(), rig.listen("alerts")

        def edit(text, sign):
            before = served.log.read_text().count(sign)
            rig.config.write_text(text)
            wait_for(lambda: served.log.read_text().count(sign) > before, sign)

        client.publish("g/v/telemetry", {"time": time.time() - 40, "speed": 100})
        rig.wait_for_count("g", 1)
        edit(console(ports[1]) + LIMIT.format(80), "now uses the changed settings")
        client.publish("g/v/telemetry", [{"time": time.time() - second, "speed": 100} for second in range(30, 0, -1)])
        wait_for(lambda: [alert.kind for alert in client.alerts()] == ["speeding"], "the alert")
        wait_for(lambda: is_listening(ports[1]) and not is_listening(ports[0]), "the console to move")

        edit(console(mosquitto.port) + LIMIT.format(80), "cannot listen")
        edit(console(ports[0]).replace("0.1", "0..1") + LIMIT.format(80), "cannot listen")
        wait_for(lambda: "settings_error" in [alert.kind for alert in client.alerts()], "the report")
        wait_for(lambda: is_listening(ports[1]), "the console to come back")
        assert httpx.get(f"http://127.0.0.1:{ports[1]}/login").status_code == 200
