"""What a vehicle's sensors say comes out the same from an agent, from a tracker's messages and from a replay."""

import json
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from roadwatch.edge.pipeline import DevicePipeline
from roadwatch.models.settings import GroupSettings
from roadwatch.readers.column_maps import load_map
from roadwatch.readers.convert import convert_rows
from roadwatch.telemetry.events import Alert, DeviceStatus, Trip, moment
from roadwatch.telemetry.gps_week import ROLLOVER_S
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.wire import NUMBERED_FIELDS, Joiner, compact_body, decode_body, encode_body
from roadwatch.testing import replay
from tests.driving.drives import START, changed
from tests.driving.journeys import GPS, between, journey
from tests.worker.bench import batch

LIMIT = {"driving": {"speed_limit": 80}}


def eventful(every):
    """Speeding and a tunnel, a tow, and then a drive with the wheels' speed in the wrong unit."""
    stages = (100, 100), (300, 70), (60, 0), (100, 0, False), (200, 90, False), (100, 0, False), (300, 60)
    readings = journey(*stages, every=every, sensors=(*GPS, "wheel_speed", "rpm", "ignition"))
    readings = changed(readings, between(readings, 200, 320), lat=np.nan, lon=np.nan, speed=np.nan, heading=np.nan)
    late = between(readings, 800)
    return changed(readings, late, wheel_speed=(readings.column("wheel_speed")[late] * 1.58).round())


def outcome(alerts, trips):
    alerts, trips = ({event.id: event for event in events}.values() for events in (alerts, trips))
    found = sorted((a.start, a.kind, a.severity, a.driver, a.message, a.evidence.get("agreed_by")) for a in alerts)
    return found, [trip.driver for trip in trips], sum(trip.distance_km for trip in trips)


@pytest.mark.parametrize("every", [0.2, 1, 10])
@pytest.mark.parametrize("sender", ["agent", "tracker"])
def test_the_agent_the_worker_and_a_replay_agree(bench, every, sender):
    readings, agent = eventful(every), DevicePipeline("g", "van", GroupSettings(**LIMIT), ["sensors"])

    def from_agent(rows, seq):
        sent = agent.process({"sensors": rows}, flush=True)
        if rows.time[-1] == readings.time[-1]:
            sent = replace(sent, alerts=sent.alerts + agent.finish().alerts)
        return "van/batch", batch(sent.message_body(feed=False, compact=False).decode(), seq)

    replayed = replay(readings, settings=LIMIT)
    alerts, drivers, km = outcome(replayed.alerts, replayed.trips)
    assert [(alert[1], alert[3]) for alert in alerts] == [("speeding", "ann"), ("towing", None), ("sensor_fault", None)]
    assert drivers == ["ann", "ann"] and km == pytest.approx(13.7, abs=0.3)

    bench.now = START
    bench.start("[groups.g.driving]\nspeed_limit = 80")
    for minute in range(1, 21):
        rows = readings[between(readings, 60 * minute - 60, 60 * minute)]
        message = from_agent(rows, minute) if sender == "agent" else ("van/telemetry", list(rows.rows()))
        bench.run_until(START + 60 * minute, message)
    bench.run_until(bench.now + 800)
    assert outcome(bench.events(Alert), bench.events(Trip)) == (alerts, drivers, pytest.approx(km, abs=0.1))


def test_whatever_reads_stored_speeds_sees_that_of_the_wheels(bench):
    bench.drive(30, wheel_speed=42)
    assert {(row["speed"], row["wheel_speed"]) for row in bench.rows()} == {(42, 42)}
    assert {status.speed for status in bench.events(DeviceStatus)} == {42}


BOTH = Readings.of(START + np.arange(3), "van", speed=[50, np.nan, 52], wheel_speed=[51, 53.5, np.nan])


def test_both_speeds_cross_the_wire_in_either_form():
    joiner = Joiner()
    joiner.add(decode_body(compact_body(BOTH, feed=False), compact=True), "van")
    joiner.add(decode_body(encode_body(Readings.of(START, "van", speed=1), feed=False), compact=False), "van")
    joiner.add(decode_body(encode_body(BOTH, feed=False), compact=False), "van")
    both = [(50, 51), (53.5, 53.5), (52, None)]
    assert [(row["speed"], row.get("wheel_speed")) for row in joiner.readings().rows()] == [*both, (1, None), *both]
    with pytest.raises(msgspec.ValidationError, match="2 values for 1 times"):
        decode_body(b'{"time": [1], "wheel_speed": [1, 2]}', compact=False)


def test_a_worker_that_knows_no_wheel_speed_finds_only_fields_that_it_knows():
    assert json.loads(encode_body(BOTH, feed=False))["numbers"] == {"speed": [50, 53.5, 52]}
    compact = decode_body(compact_body(BOTH, feed=False), compact=True)
    assert compact.fields == 1 << NUMBERED_FIELDS.index("speed")


def traccar(second, fix_second=None, years_behind_s=0, **attributes):
    fix_second = second if fix_second is None else fix_second
    times = {"deviceTime": second, "fixTime": fix_second}
    position = {name: moment(START + at - years_behind_s).isoformat() for name, at in times.items()}
    position |= {"valid": True, "latitude": 52 + fix_second / 8000, "longitude": 5, "speed": 27, "course": 0}
    return {"position": position | {"attributes": attributes}, "device": {"uniqueId": "van"}}


def replayed_traccar(folder, messages):
    (folder / "log.jsonl").write_text("\n".join(map(json.dumps, messages)))
    return replay(folder / "log.jsonl", map="traccar")


@pytest.mark.parametrize("alarms", [[106], [106, 112, 118], [101, 130, 140]], ids=str)
def test_each_alarm_under_one_fix_counts_at_its_own_time(tmp_path, alarms):
    messages = [traccar(second) for second in range(0, 300, 10) if not 100 < second <= alarms[-1]]
    found = replayed_traccar(tmp_path, messages + [traccar(second, 100, alarm="hardBraking") for second in alarms])
    assert [alert.start.timestamp() - START for alert in found.alerts] == alarms
    assert [trip.distance_km for trip in found.trips] == [pytest.approx(4.03, abs=0.05)]


@pytest.mark.parametrize("key", ["0", 0, "0000000000000000", "00:00:00:00:00:00", "0x00000000"])
def test_a_key_of_zeros_is_nobody(key):
    messages = [traccar(0, driverUniqueId=key), traccar(10, driverUniqueId="00000010")]
    assert convert_rows(messages, load_map("traccar"))[0].column("driver").tolist() == [None, "00000010"]


def test_a_trackers_rollover_is_undone_in_a_recording_and_reported(tmp_path, caplog):
    found = replayed_traccar(tmp_path, [traccar(second, years_behind_s=ROLLOVER_S) for second in range(0, 300, 10)])
    assert [trip.start for trip in found.trips] == [moment(START)] and "week rollover: 30" in caplog.text


def test_the_shipped_maps_keep_the_two_speeds_apart():
    torque = {"GPS Time": "Tue Jan 13 09:00:00 GMT+00:00 2026", "GPS Speed(km/h)": 50, "Speed (OBD)(km/h)": 52}
    for name, message in (("torque", torque), ("traccar", traccar(0, obdSpeed=52))):
        (row,) = convert_rows([message], load_map(name), "van")[0].rows()
        assert (round(row["speed"]), row["wheel_speed"]) == (50, 52)
