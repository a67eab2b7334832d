"""Plain JSON through real brokers: a publisher's pace, the worker's CPU, a large buffer, and junk. All is simulated."""

import argparse
import json
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import load
from tests.rig import Rig
from tests.servers import mosquitto_server, wait_for


@contextmanager
def serving(embedded, settings=""):
    with TemporaryDirectory() as name, ExitStack() as stack:
        queue = "max_queued_messages 2000000\n"
        broker = None if embedded else stack.enter_context(mosquitto_server(Path(name) / "mosquitto", queue))
        rig = stack.enter_context(Rig(Path(name), broker, settings=settings))
        worker, listener = rig.worker(), rig.listen("alerts")
        listener.publish("warm/v/telemetry", {"time": time.time(), "speed": 1})
        rig.wait_for_count("warm", 1)
        yield rig, worker, listener


def send(listener, count, devices=1, window=20):
    """QoS 1, with a reading a message. Returns the seconds until the last was confirmed."""
    first, started, sent = int(time.time()) - count // devices - 1, time.monotonic(), []
    for number in range(count):
        if len(sent) == window:
            sent.pop(0).wait_for_publish(600)
        row = {"time": first + number // devices, "lat": 54.7, "lon": 25.3, "speed": 0}
        sent.append(listener.client.publish(f"roadwatch/v1/g/v{number % devices}/telemetry", json.dumps(row), 1))
    sent[-1].wait_for_publish(600)
    return time.monotonic() - started


def pace():
    for window, count in ((1, 1000), (20, 4000)):
        with serving(embedded=True) as (rig, worker, listener):
            cpu, seconds = load.cpu_seconds(worker), send(listener, count, 100, window)
            rig.wait_for_count("g", count)
            micros = (load.cpu_seconds(worker) - cpu) / count * 1e6
            print(
                f"embedded broker, {window} in flight: {count / seconds:,.0f} messages a second, {micros:.0f} µs each"
            )


def buffer(count=200_000):
    with serving(embedded=False) as (rig, worker, listener):
        started, seconds = time.monotonic(), send(listener, count)
        listener.publish("live/v/telemetry", {"time": time.time(), "speed": 1})
        rig.wait_for_count("live", 1)
        delay = time.monotonic() - started - seconds
        while (stored := rig.count("g")) < count and time.monotonic() < started + 600:
            time.sleep(3)
        print(f"one tracker's {count:,} messages were sent in {seconds:.0f} s. {stored:,} were stored after ", end="")
        print(f"{time.monotonic() - started:.0f} s, and another's in {delay:.1f} s. {load.megabytes(worker):.0f} MB")


def junk():
    with serving(embedded=False) as (rig, worker, listener):
        now = time.time()
        for start in range(0, 60_000, 5000):
            rows = [{"time": now, "device": f"junk{start + n}", "speed": 0} for n in range(5000)]
            listener.publish("g/feed-junk/telemetry", rows)
        for number in range(1000):
            listener.publish(f"rubbish{number}/v/telemetry", b"?")
        listener.publish("g/new/telemetry", {"time": now, "speed": 0})
        listener.publish("roads/new/telemetry", {"time": now, "surface_temp": 3})
        rig.wait_for_count("roads", 1)
        rig.wait_for_count("g", 50_001)
        wait_for(lambda: any(alert.kind == "newcomers_refused" for alert in listener.alerts()), "the alert")
        print(f"newcomers are heard after 60,000 junk ids and 1,000 groups of rubbish. {load.megabytes(worker):.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["pace", "buffer", "junk"])
    {"pace": pace, "buffer": buffer, "junk": junk}[parser.parse_args().what]()
