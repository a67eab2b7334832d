"""An agent on a mobile link, beside its targets: python -m benchmarks.link slow|hour|cpu

The drives are simulated. The agent and the worker are real processes on Mosquitto, and the agent's connection has TLS
and passes through a proxy that counts, throttles and delays it.
"""

import argparse
import os
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np

from roadwatch.broker.certificates import new_authority, new_server_identity
from roadwatch.broker.delivery import COMPACT, Envelope
from roadwatch.edge.simulator.fleet import Fleet
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.wire import compact_body, encode_body, new_epoch
from tests.edge.desk import as_json_lines, batches_in
from tests.rig import Rig
from tests.servers import ROADWATCH, free_port, mosquitto_server, wait_for
from tests.slow_link import SlowLink
from tests.worker.bench import Bench

GROUP, DEVICE = "vans", "van-01"
TCP_IP_BYTES = 52  # IPv4, and TCP with timestamps


@contextmanager
def van_on_a_link(**settings: float) -> Iterator[tuple[Rig, SlowLink, subprocess.Popen]]:
    """The link starts cut."""
    with TemporaryDirectory() as name:
        folder, port, authority = Path(name), free_port(), new_authority()
        server = new_server_identity(authority, ["127.0.0.1"])
        for file, content in (
            ("ca.crt", authority.certificate),
            ("tls.crt", server.certificate),
            ("tls.key", server.key),
        ):
            (folder / file).write_bytes(content)
        tls = f"listener {port} 127.0.0.1\ncertfile {folder}/tls.crt\nkeyfile {folder}/tls.key\n"
        with mosquitto_server(folder / "broker", tls) as broker, Rig(folder, broker) as rig, SlowLink(port) as link:
            rig.worker()
            # A worker takes seconds over its first vehicle, to load the detectors. That is not the link's doing.
            rig.listen("forecast").publish("other/van/telemetry", {"time": time.time(), "speed": 0})
            rig.wait_for_count("other", 1)
            link.cut()
            options = {f"ROADWATCH_AGENT__{key.upper()}": str(value) for key, value in settings.items()}
            command = [*ROADWATCH, "agent", "-", "--group", GROUP, "--device", DEVICE, "--data", folder / "agent"]
            with subprocess.Popen(
                [*command, "--broker", f"mqtts://127.0.0.1:{link.port}"],
                env=os.environ | options | {"ROADWATCH_BROKER__CA_FILE": str(folder / "ca.crt")},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                text=True,
            ) as agent:
                try:
                    yield rig, link, agent
                finally:
                    agent.kill()


def feed(agent: subprocess.Popen, readings: Readings) -> None:
    agent.stdin.write(as_json_lines(readings))
    agent.stdin.flush()


def slow(kbit_per_s: float, delay_s: float, backlog: int) -> None:
    """A van comes back with `backlog` seconds of readings, and drives on until all have arrived and for a minute."""
    with van_on_a_link() as (rig, link, agent):
        listener, arrived = rig.listen("batch"), {}
        fleet = Fleet(1, start=round(time.time()) - backlog)
        past = fleet.drive(backlog)
        feed(agent, past)
        live, stop = fleet.drive(1800), threading.Event()

        def drive_on() -> None:
            for second, at in enumerate(live.time):
                if stop.wait(max(at - time.time(), 0)):
                    return
                feed(agent, live[second : second + 1])

        threading.Thread(target=drive_on).start()
        time.sleep(15)
        link.bits_per_s, link.delay_s, back_at, caught_up_at = kbit_per_s * 1000, delay_s, time.time(), None
        link.restore()
        useful, numbers = 0, set()
        while not caught_up_at or time.time() < back_at + 60:
            time.sleep(0.1)
            while listener.messages:
                for sent, batch in batches_in([message := listener.messages.pop(0)]):
                    useful += len(message[1]) * ((sent.lane, sent.seq) not in numbers)
                    numbers.add((sent.lane, sent.seq))
                    arrived = dict.fromkeys(batch.time, time.time()) | arrived
            if not caught_up_at and arrived.keys() >= set(past.time):
                caught_up_at = time.time()
        stop.set()
        waits = [arrived.get(at, time.time()) - at for at in live.time if back_at <= at < time.time()]
        wait_for(lambda: rig.count(GROUP) >= len(arrived), "the store")
        as_json = len(encode_body(past, feed=False))
        print(
            f"{kbit_per_s:g} kbit/s, {delay_s:g} s each way, {backlog:,} readings ({as_json / 1e3:.0f} kB as JSON): "
            f"caught up in {caught_up_at - back_at:.0f} s, over {link.connections} connection(s). Live readings waited "
            f"at most {max(waits):.0f} s (target: 30). {link.bytes['up'] / 1e3:.0f} kB were sent, which is "
            f"{link.bytes['up'] / useful:.2f} times one copy of each batch (target: 1.2)"
        )


def hour(temper: float, minutes: int, real_time: bool) -> None:
    """Unless in `real_time`, each 10 s of the drive is given as soon as the last has been acknowledged.

    That leaves out what is sent by the clock, which is 15 statuses an hour of under 90 bytes.
    """
    fleet = Fleet(1, start=round(time.time()) - (0 if real_time else 60 * minutes))
    fleet.temper[:] = temper
    drive = fleet.drive(60 * minutes)
    with van_on_a_link(**({} if real_time else {"send_interval_s": 0})) as (rig, link, agent):
        listener = rig.listen("ack", "alerts")
        link.restore()
        wait_for(lambda: listener.messages, "the agent to connect")
        for first in range(0, len(drive), step := 1 if real_time else 10):
            acks = sum(topic.endswith("/ack") for topic, _ in listener.messages)
            time.sleep(max(drive.time[first] - time.time(), 0))
            feed(agent, drive[first : first + step])
            while not real_time and sum(topic.endswith("/ack") for topic, _ in listener.messages) == acks:
                time.sleep(0.01)
        agent.stdin.close()
        agent.wait()
        rig.wait_for_count(GROUP, len(drive))
        up, down, segments = (60 / minutes * n for n in (*link.bytes.values(), sum(link.segments.values())))
        print(
            f"A vehicle-hour with {len({alert.id for alert in listener.alerts()}) * 60 / minutes:.0f} alerts: "
            f"{(up + down) / 1e3:.0f} kB (target: 130), {up / 1e3:.0f} up and {down / 1e3:.0f} down, with MQTT, TLS "
            f"and its handshake. With TCP/IP headers on its {segments:.0f} segments, and a bare TCP ack for each: "
            f"{(up + down + 2 * TCP_IP_BYTES * segments) / 1e3:.0f} kB"
        )


def cpu() -> None:
    """The worker's cycles and its writes to the embedded store, in this process, with no broker."""
    for size in 10, 100:
        vehicles, best = 4000 // size, {}
        with TemporaryDirectory() as name:
            bench, fleet = Bench(Path(name)).start(), Fleet(vehicles, start=time.time() // 1 - 86_400)
            epochs = {"JSON": "0123456789abcdef", "compact": new_epoch()}
            for seq in range(1, 61):
                drive = fleet.drive(size)
                for form, epoch in sorted(epochs.items(), reverse=seq % 2 == 0):  # each goes first in turn
                    parts = [drive[vehicle::vehicles] for vehicle in range(vehicles)]
                    messages = [(f"{form}/{part.device[0]}/batch", message(form, epoch, seq, part)) for part in parts]
                    began = time.process_time()
                    bench.cycle(*messages)
                    best.setdefault(form, []).append((time.process_time() - began) / len(drive) * 1e6)
        print(
            f"Batches of {size}:", ", ".join(f"{np.median(us):.2f} µs a reading as {form}" for form, us in best.items())
        )


def message(form: str, epoch: str, seq: int, readings: Readings) -> bytes:
    if form == "JSON":
        body = encode_body(readings, feed=False, detected=True)
        return msgspec.json.encode(Envelope(1, epoch, 0, seq, seq, msgspec.Raw(body)))
    body = compact_body(readings, feed=False, detected=True)
    return msgspec.msgpack.encode((COMPACT, epoch, 0, seq, seq, msgspec.Raw(body)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["slow", "hour", "cpu"])
    parser.add_argument("--kbit", type=float, default=16)
    parser.add_argument("--delay", type=float, default=2, help="seconds, each way")
    parser.add_argument("--backlog", type=int, default=4800, help="readings; 4,800 are 350 kB as JSON")
    parser.add_argument("--temper", type=float, default=0.25, help="how harsh the driver is, from 0 to 1")
    parser.add_argument("--minutes", type=int, default=60)
    parser.add_argument("--real-time", action="store_true")
    options = parser.parse_args()
    if options.what == "slow":
        slow(options.kbit, options.delay, options.backlog)
    elif options.what == "hour":
        hour(options.temper, options.minutes, options.real_time)
    else:
        cpu()
