"""The road map as a setting: in a running worker, in its recovery, and in the commands."""

import os
import shutil
import subprocess
import time

import pytest

from roadwatch.telemetry.errors import InputError
from roadwatch.testing import replay
from tests.driving.streets import along, street, write_streets
from tests.rig import Rig, read_alerts, write_recording
from tests.servers import ROADWATCH, wait_for

ROAD = [(0, 0), (0, 9000)]
SETTINGS = '[defaults]\nosm = "town.osm"\n'


def town(folder, limit):
    return write_streets(folder / "town.osm", [street(ROAD, "Rua X", limit)])


class Van:
    """Drives on at 78 km/h."""

    def __init__(self, bench):
        self.bench, self.rows = bench, along(ROAD, 78).rows()

    def drive(self, seconds):
        for _ in range(seconds):
            self.bench.drive(
                1, **{name: value for name, value in next(self.rows).items() if name not in ("time", "device")}
            )


def notice_edit(bench):
    before = bench.live.current.of("g")

    def has_changed():
        bench.live.check()
        now = bench.live.current.of("g")
        return (now.resolved.road_map, now.error) != (before.resolved.road_map, before.error)

    wait_for(has_changed, "the new road map")
    bench.cycle()


def test_a_replaced_extract_takes_effect_and_a_bad_one_stops_nothing(bench):
    town(bench.folder, 80)
    van = Van(bench.start(SETTINGS))
    van.drive(15)
    assert bench.alerts("speeding") == []
    town(bench.folder, 60)
    notice_edit(bench)
    van.drive(20)
    assert [alert.message for alert in bench.alerts("speeding")] == ["Speeding: 78 km/h on Rua X, limit 60 km/h"]

    (bench.folder / "town.osm").write_text("<html>Not found</html>")
    notice_edit(bench)
    bench.start()
    van.drive(20)
    (error,), (alert,) = bench.alerts("settings_error"), bench.alerts("speeding")
    assert "town.osm" in error.message and "last good road map stays" in error.message and not (error.end or alert.end)
    bench.edit("bench.toml", SETTINGS + "driving.corrected_limits = { 101 = 80 }")
    van.drive(20)
    assert bench.alerts("speeding")[0].end

    town(bench.folder, 70)
    notice_edit(bench)
    assert bench.alerts("settings_error")[0].end
    assert len(list(bench.folder.glob("roadwatch-data/roads/*/manifest.json"))) == 2


def test_a_worker_starts_with_no_extract_and_says_so(bench):
    bench.start(SETTINGS + "driving.speed_limit = 70").drive(15, speed=90)
    assert "No road map is in use" in bench.alerts("settings_error")[0].message and bench.alerts("speeding")


def test_a_lost_network_is_built_again_and_the_episode_carries_on(bench):
    town(bench.folder, 60)
    van = Van(bench.start(SETTINGS))
    van.drive(15)
    shutil.rmtree(bench.folder / "roadwatch-data" / "roads")
    bench.start()
    van.drive(20)
    assert [(alert.revision, alert.end) for alert in bench.alerts("speeding")] == [(0, None)]


def test_a_drive_is_judged_alike_live_replayed_and_imported_and_the_cab_hears_of_it(tmp_path):
    osm, readings = town(tmp_path, 60), along(ROAD, 78, start=int(time.time()) - 40)[:40]
    drive = write_recording(tmp_path / "drive.jsonl", readings)
    expected = replay(drive, osm=osm).alerts
    assert [alert.evidence["road"] for alert in expected] == ["Rua X"]
    with Rig(tmp_path) as rig:
        inputs, alerts = [drive, "--osm", osm, "--data", rig.data], tmp_path / "alerts.jsonl"
        subprocess.run([*ROADWATCH, "replay", *inputs, "--alerts", alerts], check=True)
        assert read_alerts(alerts)[-1] == expected[0]
        subprocess.run([*ROADWATCH, "import", *inputs, "--group", "past"], check=True)
        assert [alert.message for alert in rig.series().alerts("past")] == [expected[0].message]

        rig.worker("--osm", osm)
        command = [
            *ROADWATCH,
            "agent",
            "-",
            "--device=van",
            "--group=default",
            "--broker",
            rig.url,
            "--data",
            tmp_path / "van",
        ]
        environment, cab = os.environ | {"ROADWATCH_AGENT__SEND_INTERVAL_S": "0"}, tmp_path / "cab.log"
        agent = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=rig.enter_context(cab.open("w")), env=environment
        )
        rig.enter_context(agent)
        rig.callback(agent.kill)
        agent.stdin.write(drive.read_bytes())
        agent.stdin.flush()
        wait_for(lambda: expected[0].message in cab.read_text(), "the cab to be told")
        agent.stdin.close()
        assert agent.wait(60) == 0 and cab.read_text().count("Speeding") == 1
        rig.wait_for_alerts("default", expected)


def test_a_bad_extract_is_an_error_in_a_replay(tmp_path):
    with pytest.raises(InputError, match=r"missing\.osm"):
        replay(along(ROAD, 78), settings={"osm": tmp_path / "missing.osm"})
