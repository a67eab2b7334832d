"""The console with 500 stations, 2,000 vehicles and 100,000 alerts, all simulated: how fast it answers and shows.

Every station has an open icing alert that nobody has handled, which is the most that the pages can have to word.

python -m benchmarks.console [--influx]
"""

import argparse
import random
import tempfile
import time
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from roadwatch.progress import progress
from roadwatch.store.settings import StoreSettings
from tests.console import scene as make
from tests.console.scene import CHROMIUM_FLAGS, DAY, HOUR, NOW, Scene
from tests.servers import influx_server, mosquitto_server, program

STATIONS, VEHICLES, ALERTS, DAYS = 500, 2000, 100_000, 30
REQUESTS, NEW_ALERTS = 20, 8
PARTS = ("braking", "acceleration", "cornering", "speeding", "care")
KINDS = ("harsh_braking", "harsh_acceleration", "harsh_cornering", "speeding", "idling")
EVENTS = ALERTS + VEHICLES * (DAYS + 1) + 3 * STATIONS


def simulated_events():
    chance = random.Random(0)

    def place():
        return {"lat": chance.uniform(54, 56), "lon": chance.uniform(22, 26)}

    for number in range(STATIONS):
        outlook = chance.choice(("clear", "cold_dry", "icing_expected", "icing"))
        yield make.status(f"s{number}", outlook, **place())
        yield make.icing(f"s{number}", "critical" if outlook == "icing" else "warning", NOW - HOUR)
        yield make.forecast(f"s{number}")
    for number in range(VEHICLES):
        yield make.vehicle(f"v{number}", f"d{number}", **place())
    for day in range(DAYS, 0, -1):
        for number in range(VEHICLES):
            yield make.trip(f"d{number}", NOW - day * DAY + 7200, device=f"v{number}", parts=PARTS, points=100)
    for at in np.linspace(NOW - (DAYS - 1) * DAY, NOW, ALERTS).tolist():
        number, severity = chance.randrange(VEHICLES), chance.choice(("info", "warning", "warning", "critical"))
        yield make.driving(f"d{number}", at, chance.choice(KINDS), severity, f"v{number}")


def fill(scene):
    events, cost = simulated_events(), 0.0
    with progress("Storing events", EVENTS) as advance:
        while batch := list(islice(events, 500)):
            started = time.thread_time()
            scene.feed(*batch)
            cost += time.thread_time() - started
            advance(len(batch))
    scene.console.series.write("roads", *make.history("s1", days=7, step=60))
    print(f"Intake: {1e6 * cost / EVENTS:.0f} µs of CPU an event, in batches of 500")


def time_requests(scene):
    client = scene.client()
    alert = client.get("/api/alerts?limit=1").json()["items"][0]["id"]
    trip = client.get("/api/groups/vans/trips?driver=d1").json()["items"][0]["trip"]["id"]
    reads = [
        *("/roads", "/stations/roads/s1", "/fleet", "/drivers/vans?name=d1", f"/trips/vans/{trip}", "/alerts"),
        *("/alerts?kind=none", "/alerts?state=waiting", f"/alerts/{alert}", "/health?group=vans", "/metrics"),
        *("/api/groups", "/api/alerts", "/api/alerts?state=dismissed", f"/api/alerts/{alert}", "/healthz"),
        *(f"/api/groups/roads/{part}" for part in ("routes", "stations", "stations/s1", "models", "quarantine")),
        *(f"/api/groups/vans/{part}" for part in ("drivers", "driver?name=d1", "trips?driver=d1", "devices")),
    ]

    def timed(request, path, **options):
        scene.feed()  # a worker's sign of life
        started = time.perf_counter()
        request(path, **options).raise_for_status()
        return 1000 * (time.perf_counter() - started)

    def report(name, times):
        print(f"{name:48.48} {np.percentile(times, 95):7.0f} {max(times):7.0f}")

    print(f"{'Milliseconds; the target is 300 at p95':48} {'p95':>7} {'worst':>7}")
    for path in reads:
        report(path, [timed(client.get, path) for _ in range(REQUESTS)])
    pairs = [
        (timed(client.post, f"/api/alerts/{alert}/state", json={"state": state}), timed(client.get, "/fleet"))
        for state in ("dismissed", "new") * (REQUESTS // 2)
    ]
    for name, times in zip(("a dismissal", "/fleet just after a dismissal"), zip(*pairs, strict=True), strict=True):
        report(name, times)
    print(f"Export of all {ALERTS:,} alerts: {timed(client.get, '/api/alerts.csv') / 1000:.1f} s")


def time_new_alerts(scene):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium"), args=CHROMIUM_FLAGS).new_page()
        page.goto(scene.user("wall"))
        for offset, path in enumerate(("/roads", "/fleet", "/alerts")):
            page.goto(scene.url + path)
            delays = []
            for number in range(NEW_ALERTS):
                time.sleep(0.13 * number)  # to meet the page's polling at different moments
                at = NOW + 1 + offset * NEW_ALERTS + number
                alert = make.icing("s1", "critical", at) if path == "/roads" else make.driving("d1", at, device="v1")
                sent = scene.publish(alert)
                page.wait_for_function("id => document.getElementById(id)", arg=f"alert-{alert.id}", polling=10)
                delays.append(time.monotonic() - sent)
            print(f"From MQTT to {path}: median {np.median(delays):.2f} s, worst {max(delays):.2f} s; target 2 s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--influx", action="store_true", help="keep the series in a local InfluxDB")
    uses_influx = parser.parse_args().influx
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(mosquitto_server(folder / "mosquitto"))
        influx = stack.enter_context(influx_server(folder / "influx")).url if uses_influx else None
        routes = {f"Route {first // 10}": [f"s{first + n}" for n in range(10)] for first in range(0, STATIONS, 10)}
        scene = Scene(folder / "data", StoreSettings(influx=influx), broker.url, routes)
        fill(scene)
        with scene:
            time_requests(scene)
            time_new_alerts(scene)


if __name__ == "__main__":
    main()
