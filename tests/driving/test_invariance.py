"""The same readings give the same alerts: however they are batched, across a restart, and compiled or not."""

import inspect
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from roadwatch.models.driving.records import KERNELS
from roadwatch.stream.fleet.compiled import source_files
from roadwatch.stream.monitor import Outputs
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.readings import Readings
from tests.driving.drives import (
    START,
    Seen,
    arriving,
    changed,
    detect,
    detector,
    drive,
    hazard,
    monitor,
    restored,
    watch,
)

SEEDS = st.integers(0, 10_000)
CUTS = st.lists(st.floats(0, 1), max_size=5)
RULES = {"idling": {"for_s": 20}}


def traffic(seed):
    """Vehicles of three sorts, driven badly, with silences and wrong values, in time order."""
    random, parts = np.random.default_rng(seed), []
    for device, rate, count in (("gps", 1, 60), ("sensor", 10, 16), ("tracker", 0.1, 120)):
        legs = [
            (random.uniform(1, 9), *random.choice([0, 0, 0, 0.1, -0.1, 0.45, -0.5], 2) * (1, 0.9)) for _ in range(count)
        ]
        rows = drive(*legs, rate=rate, device=device, sensor=device == "sensor", speed_limit=50, rpm=900)
        for name, field in FIELDS.items():
            some = random.random(len(rows)) < 0.01
            if field.source != "station" and name != "flags":
                value = (
                    random.choice(field.choices or ("a", "b")) if field.text else random.uniform(field.low, field.high)
                )
                rows = changed(rows, some, **{name: str(value) if field.text else value})
        pause = random.integers(len(rows))
        parts.append(changed(rows, slice(pause, None), time=rows.time[pause:] + random.choice([0, 30, 90, 900])))
    return Readings.concat(parts).in_time_order()


def pieces(count, cuts):
    ends = sorted({0, count, *(int(cut * count) for cut in cuts)})
    return map(slice, ends, ends[1:])


@given(SEEDS, CUTS)
def test_the_monitor_depends_on_neither_batches_nor_advances_nor_restarts(seed, cuts):
    readings, random = traffic(seed), np.random.default_rng(seed)
    delayed = (readings.time // 100 % 3 == seed % 3) | (random.random(len(readings)) < 0.01)
    now = readings.time + 400 * delayed
    order = np.argsort(now, kind="stable")
    arrivals = arriving(readings[order], now[order], lane=delayed[order] * (seed % 2))

    def run(cuts):
        fleet, out = monitor(rules=RULES), Outputs()
        fleet.inform(hazard(1000), START, out)
        for piece in pieces(len(arrivals), cuts):
            if cuts:
                fleet.advance(arrivals.now[piece.start], out)
                fleet = restored(fleet, monitor(rules=RULES))
            fleet.process(arrivals[piece], out)
        fleet.advance(START + 9000, out)
        return out.events, list(Readings.concat(out.readings).column("driver"))

    whole = run([])
    assert run(cuts) == whole
    seen = Seen(whole[0])
    assert seen.alerts and all(event.end and event.start <= event.end for event in seen.alerts + seen.trips)


@given(SEEDS, CUTS)
def test_the_agent_finds_what_the_worker_finds_across_restarts(seed, cuts):
    readings, agent, found = traffic(seed), detector(rules=RULES), []
    for piece in pieces(len(readings), cuts):
        agent = restored(agent, detector(rules=RULES))
        found += agent.process(readings[piece])
    found += agent.finish()
    assert found == detect(readings, rules=RULES).revisions

    def ordered(alerts):
        return sorted((replace(alert, late=False) for alert in alerts), key=lambda alert: (alert.id, alert.revision))

    assert ordered(found) == ordered(watch(readings, rules=RULES).revisions) != []


def test_more_findings_in_one_batch_than_the_queue_holds_are_all_given():
    seen = watch(Readings.concat([drive(20, device=f"van-{n}", speed_limit=30) for n in range(400)]).in_time_order())
    assert (len(seen.revisions), len(seen.trips)) == (800, 400)


def test_an_edit_to_any_kernel_is_compiled_again():
    files = {Path(inspect.getfile(function)) for function in KERNELS}
    assert "gps_week.py" in {file.name for file in files} and files <= set(source_files())
