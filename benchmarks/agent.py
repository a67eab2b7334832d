"""The agent on simulated data, beside its targets: python -m benchmarks.agent

It runs as a process on Mosquitto. A receiver that only acknowledges stands in for the worker.
"""

import json
import os
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from roadwatch.edge.agent import OUTBOX_FILE
from roadwatch.edge.simulator.fleet import Fleet
from roadwatch.store.outbox.batch import OutboxBatch
from roadwatch.store.outbox.outbox import Outbox
from roadwatch.telemetry.readings import Readings
from tests.edge.desk import Desk, as_json_lines
from tests.servers import ROADWATCH, mosquitto_server, wait_for

RATE, SECONDS, BRAKE_EVERY_S = 100, 60, 15


@contextmanager
def agent(url: str, *arguments: str, data: Path | None = None) -> Iterator[psutil.Popen]:
    with TemporaryDirectory() as folder:
        command = [*ROADWATCH, "agent", *arguments, "--group", "bench", "--broker", url, "--data", str(data or folder)]
        with psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            try:
                yield process
            finally:
                if process.poll() is None:
                    process.kill()


def start_up(url: str) -> None:
    stop = Readings.of(time.time() + np.arange(8), "van", speed=[70, 70, 70, 50, 30, 10, 0, 0])
    took, cpu = [], []
    for _ in range(5):
        began = time.monotonic()
        with agent(url, "-", "--device", "van") as process:
            os.write(process.stdin.fileno(), as_json_lines(stop).encode())
            process.stdout.readline()
            took.append(time.monotonic() - began)
            cpu.append(sum(process.cpu_times()[:2]))
    print(f"Start, to the first in-cab alert: {median(took):.2f} s (target: under 1 s), {median(cpu):.2f} s of CPU")


def accelerometer(url: str) -> None:
    """JSON lines written one at a time, with a GPS speed each second and a 0.55 g stop every 15 s."""
    noise = np.random.default_rng(0).normal(0, 0.3, (RATE * SECONDS, 3)).round(3)
    heard: list[float] = []
    with agent(url, "-", "--device", "van") as process:
        threading.Thread(target=lambda: heard.extend(time.time() for _ in process.stdout), daemon=True).start()
        time.sleep(3)
        began, cpu_before, speed = time.time(), sum(process.cpu_times()[:2]), 20.0
        for sample, (x, y, z) in enumerate(noise.tolist()):
            elapsed = sample / RATE
            forward = -5.4 if 10 <= elapsed % BRAKE_EVERY_S < 12 else 1.2 if speed < 20 else 0
            speed += forward / RATE
            row = {"time": round(began + elapsed, 3), "accel_x": forward + x, "accel_y": y, "accel_z": 9.81 + z}
            time.sleep(max(began + elapsed - time.time(), 0))
            line = json.dumps(row if sample % RATE else row | {"speed": round(speed * 3.6, 1)})
            os.write(process.stdin.fileno(), f"{line}\n".encode())
        share = (sum(process.cpu_times()[:2]) - cpu_before) / SECONDS
        memory = process.memory_info().rss / 1e6
    print(f"{RATE} Hz accelerometer: {share:.1%} of a core (target: under 5%), {memory:.0f} MB (target: under 80)")
    onsets = began + np.arange(10, SECONDS, BRAKE_EVERY_S)
    delays = [min((at - onset for at in heard if at > onset), default=np.inf) for onset in onsets]
    print(f"From the start of braking to the cab: {', '.join(f'{d:.2f}' for d in delays)} s (target: under 1 s)")


def recordings(url: str, folder: Path) -> None:
    for vehicles in 100, 1000:
        path, drive = folder / f"{vehicles}.jsonl", Fleet(vehicles).drive(300)
        path.write_text(as_json_lines(drive))
        began = time.monotonic()
        with agent(url, str(path)) as process:
            process.wait()
        took = time.monotonic() - began
        print(f"A recording of {len(drive):,} readings: read, sent and acknowledged in {took:.1f} s")


def week_offline(url: str, desk: Desk, folder: Path) -> None:
    hour, week = Fleet(1).drive(3600), 7 * 86_400
    outbox = Outbox(folder / OUTBOX_FILE, "bench", "van-01", 2**30)
    for second in range(0, week, 600):
        rows = hour[second % 3600 :][:600]
        rows = Readings(time.time() - week + second + np.arange(600.0), rows.device, rows.columns)
        outbox.append(OutboxBatch(rows, detected=True), b"", current=True)
    outbox.close()
    size = (folder / OUTBOX_FILE).stat().st_size / 1e6
    desk.received.clear()
    now, began = time.time(), time.monotonic()
    with agent(url, "-", "--device", "van-01", data=folder) as process:
        os.write(process.stdin.fileno(), as_json_lines(Readings.of(now, "van-01", speed=1)).encode())
        process.stdin.close()
        wait_for(lambda: any(r.batch.time[-1:] == [now] for r in desk.received), "the live reading")
        live = time.monotonic() - began
        process.wait()
    print(
        f"A week at 1 Hz in the outbox ({size:.0f} MB): a new reading arrives {live:.1f} s after start-up, "
        f"and all {len(desk.readings):,} after {time.monotonic() - began:.1f} s"
    )


def main() -> None:
    with (
        TemporaryDirectory() as name,
        mosquitto_server(Path(name) / "broker") as broker,
        Desk(broker.url, "bench") as desk,
    ):
        # An installed package has its bytecode, which a checkout may lack.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = f"{name}/bytecode"
        start_up(broker.url)
        accelerometer(broker.url)
        recordings(broker.url, Path(name))
        week_offline(broker.url, desk, Path(name))


if __name__ == "__main__":
    main()
