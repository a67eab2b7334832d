"""Each live source against a stand-in for its device, on the thread that the agent would give it."""

import json
import os
import pty
import shutil
import socket
import threading
import time
import uuid
from contextlib import ExitStack
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import can
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roadwatch.edge.clock import AgentClock
from roadwatch.edge.settings import AgentSettings
from roadwatch.edge.source_threads import SourceThreads
from roadwatch.edge.sources.obd import decode
from roadwatch.edge.sources.registry import open_sources
from roadwatch.edge.sources.source import SourceContext
from roadwatch.readers.column_maps import load_map
from roadwatch.readers.recordings import read_recording
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.lists import Station
from roadwatch.telemetry.readings import Readings
from tests.servers import wait_for

VAN = SourceContext(device="van")


class Tap:
    def __init__(self, *names, context=VAN, positions=None, **settings):
        self.positions, self.readings, self._stop = dict(positions or {}), Readings.concat([]), threading.Event()
        sources = open_sources(names, replace(context, settings=AgentSettings(**settings), clock=AgentClock()), None)
        self._threads = SourceThreads(sources, self.positions, self._stop)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop.set()

    def take(self):
        for name, chunk in self._threads.take(0.05, has_room=True).items():
            self.readings, self.positions[name] = Readings.concat([self.readings, chunk.readings]), chunk.position
        assert self._threads.failure is None
        return self.readings

    def values(self, field, count):
        def present():
            return [value for value in self.take().column(field).tolist() if value == value]

        wait_for(lambda: len(present()) >= count, f"{count} values of {field}")
        return present()


def toa5(*minutes, header=True):
    top = '"TOA5","Bridge","CR1000X"\r\n"TIMESTAMP","RECORD","AirT"\r\n"TS","RN","Deg C"\r\n"","","Smp"\r\n'
    return top * header + "".join(f'"2026-01-13 15:{minute:02}:00",{minute},{minute}\r\n' for minute in minutes)


def append(path, text):
    time.sleep(0.02)  # rotated files are ordered by their modification times
    with path.open("a", newline="") as file:
        file.write(text)


@pytest.fixture
def logger(tmp_path):
    (tmp_path / "map.toml").write_text('timezone = "UTC"\ntime = "TIMESTAMP"\n[fields]\nair_temp = "AirT"\n')
    path = tmp_path / "bridge.dat"
    append(path, toa5(0, 1))
    context = SourceContext(load_map(tmp_path / "map.toml"), stations={"bridge": Station("Bridge", 55, 24)})
    return path, lambda positions=None: Tap(f"follow:{path}", context=context, positions=positions)


def test_a_followed_file_is_read_by_whole_lines_and_resumed(logger):
    path, follow = logger
    append(path, toa5(12, header=False)[:-3])
    with follow() as tap:
        assert tap.values("air_temp", 2) == [0, 1]
    append(path, "2\r\n")
    with follow(tap.positions) as tap:
        assert tap.values("air_temp", 1) == [12]
        assert (tap.readings.device[0], tap.readings.columns["lat"][0]) == ("bridge", 55)


def test_a_file_is_followed_through_a_rename_and_a_copy_with_truncation(logger):
    path, follow = logger
    with follow() as tap:
        tap.values("air_temp", 2)
        old = path.rename(path.with_name("january.dat"))
        path.touch()
        append(old, toa5(2, header=False))
        tap.values("air_temp", 3)
        append(path, toa5(3))
        tap.values("air_temp", 4)
        append(path, toa5(4, header=False))
        shutil.copy(path, f"{path}.1")
        path.write_text(toa5(5, 6, 7), newline="")
        assert tap.values("air_temp", 8) == list(range(8))


def test_files_rotated_while_the_agent_was_down_are_read_in_order(logger):
    path, follow = logger
    with follow() as tap:
        tap.values("air_temp", 2)
    append(path, toa5(2, header=False))
    for number, minute in enumerate((3, 4)):
        path.rename(f"{path}.{number}.backup")
        append(path.with_name("bridge.dat2"), toa5(59))
        append(path, toa5(minute))
    with follow(tap.positions) as tap:
        assert tap.values("air_temp", 3) == [2, 3, 4]


def test_a_serial_port_gives_what_the_same_log_gives_as_a_file(shared_data):
    log = shared_data / "nmea" / "bt451.log"
    expected, _ = read_recording(log, device="van")
    receiver, port = pty.openpty()
    first_fix = next(line for line in log.read_bytes().splitlines(True) if b"RMC" in line and b",A," in line)
    with Tap(f"serial:{os.ttyname(port)}") as tap:
        wait_for(lambda: os.write(receiver, first_fix) and len(tap.take()), "the port to open")
        os.write(receiver, log.read_bytes())
        wait_for(lambda: len(set(tap.take().time)) == len(expected), "every fix")
    assert {row["time"]: row for row in tap.readings.rows()} == {row["time"]: row for row in expected.rows()}
    os.close(receiver)
    os.close(port)


def test_gpsd_gives_only_real_fixes_and_is_connected_to_again():
    def fix(second, **more):
        return {"class": "TPV", "mode": 3, "time": f"2026-01-13T15:00:0{second}.000Z", "lat": 55, "lon": 24, **more}

    first = [{"class": "VERSION"}, fix(0, speed=10, track=90), fix(0, speed=10), fix(1, mode=1, speed=1), "noise"]
    with socket.create_server(("127.0.0.1", 0)) as server, Tap(f"gpsd://127.0.0.1:{server.getsockname()[1]}") as tap:
        for reports in first, [{"class": "SKY"}, fix(2), fix(2, speed=20)]:
            with server.accept()[0] as link:
                assert link.recv(100).startswith(b'?WATCH={"enable":true,"json":true}')
                link.sendall("".join(json.dumps(report) + "\r\n" for report in reports).encode())
        assert tap.values("speed", 2) == [36, 72]


def test_obd_replies_on_a_virtual_bus(shared_data):
    channel = uuid.uuid4().hex
    with can.Bus(channel, "virtual", preserve_timestamps=True) as car, Tap(f"can:virtual:{channel}") as tap:
        request = car.recv(90)
        assert (request.arbitration_id, bytes(request.data[:3]), request.dlc) == (0x7DF, b"\x02\x01\x0d", 8)
        car.send(can.Message(arbitration_id=0x123, is_extended_id=False, data=b"\x03\x41\x0d\xff"))
        for message in can.LogReader(shared_data / "obd" / "obd2_candump.log.gz"):
            car.send(message)
        speeds = tap.values("wheel_speed", 1203)
    assert (len(speeds), max(speeds)) == (1203, 88)
    assert tap.readings.time[0] == 1627275000.089
    assert [tap.values(name, 1)[0] for name in ("coolant_temp", "rpm", "throttle")] == [93, 1544, 38.43]


def test_can_takes_its_time_from_gps_when_the_system_clock_is_wrong():
    channel, gps_time = uuid.uuid4().hex, 1_500_000_000
    with ExitStack() as stack:
        server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        car = stack.enter_context(can.Bus(channel, "virtual"))
        tap = stack.enter_context(
            Tap(f"can:virtual:{channel}", f"gpsd://127.0.0.1:{server.getsockname()[1]}", obd_requests="29-bit")
        )
        link = stack.enter_context(server.accept()[0])
        link.sendall(b'{"class":"TPV","mode":2,"time":"2017-07-14T02:40:00Z","lat":55,"lon":24}\n')
        tap.values("lat", 1)
        assert car.recv(90).arbitration_id == 0x18DB33F1
        car.send(can.Message(arbitration_id=0x18DAF110, data=b"\x06\x41\x0d\x32\x0c\x10\x00\x00"))
        assert (tap.values("wheel_speed", 1), tap.values("rpm", 1)) == ([50], [1024])
    assert np.abs(tap.readings.time - gps_time).max() < 100


@given(st.binary(max_size=64), st.integers(0, 255))
def test_no_frame_breaks_the_obd_decoder(rest, length):
    assert all(-40 <= value < 16_384 for value in decode(bytes([length, 0x41, 0x0C]) + rest).values())


def test_a_polled_url_gives_each_row_once_and_keeps_its_secrets(tmp_path, caplog):
    def page(*minutes):
        return json.dumps({"data": [{"at": 1_768_316_400 + 60 * m, "id": "s1", "road": 32 + 9 * m} for m in minutes]})

    answers, keys = [(200, page(0)), (200, page(0, 1)), (503, ""), (200, "<html>"), (200, page(2, 1))], []

    class Feed(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answers.pop(0) if len(answers) > 1 else answers[0]
            keys.append(self.headers["X-Key"])
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    text = 'records = "data"\ntime = "at"\n[fields]\ndevice = "id"\nsurface_temp = { column = "road", unit = "F" }\n'
    (tmp_path / "map.toml").write_text(text)
    with HTTPServer(("127.0.0.1", 0), Feed) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/now?key=hunter2"
        options = {
            "context": SourceContext(load_map(tmp_path / "map.toml")),
            "poll_interval_s": 0.02,
            "poll_headers": {"X-Key": "hunter2"},
        }
        with Tap(url, **options) as tap:
            assert tap.values("surface_temp", 3) == pytest.approx([0, 5, 10])
        answers[:] = [(200, page(2, 3))]
        with Tap(url, positions=tap.positions, **options) as tap:
            assert tap.values("surface_temp", 1) == pytest.approx([15])
        server.shutdown()
    assert set(keys) == {"hunter2"}
    assert "503" in caplog.text
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(
    ("names", "context", "message"),
    [
        (["gpsd://127.0.0.1:1"], SourceContext(), "name it with --device"),
        (["gpsd://127.0.0.1:port"], VAN, "gpsd://HOST:PORT"),
        (["can:nonsense:0"], VAN, "can:INTERFACE:CHANNEL"),
        (["http://me:hunter2@127.0.0.1/"], VAN, "agent.poll_headers"),
        (["-", "drive.csv"], VAN, "follow:FILE"),
        (["-", "-"], VAN, "twice"),
        (["absent.csv"], VAN, "no such file"),
    ],
)
def test_a_source_that_cannot_work_is_refused_with_the_remedy(names, context, message):
    with pytest.raises(InputError, match=message):
        open_sources(names, context, None)
