"""Online mining: false alerts, how soon a planted pattern is found and retired, and the cost of a stint.

python -m benchmarks.emerging_risk [--data FOLDER]
"""

import argparse
import time
from itertools import groupby
from pathlib import Path
from unittest.mock import patch

import numpy as np
from msgspec.structs import replace

from roadwatch.models.driving.stint import Stint
from roadwatch.models.settings import GroupSettings, ResolvedSettings
from roadwatch.readers.column_maps import load_map
from roadwatch.readers.recordings import read_recording
from roadwatch.store.packing import pack
from roadwatch.stream.fleet.emerging_risk import DAY_S, EmergingRisk
from roadwatch.stream.fleet.monitor import FleetMonitor
from roadwatch.stream.monitor import Arrivals, Outputs
from tests.rules.stints import PLANTED, START, evening_in_area_3, mine, planted, simulated_stints

SHUFFLES = 5


def report_false_alerts() -> None:
    print("Simulated, alerts unrelated to context (target: at most 1 a month)")
    for vehicles, months in ((3, 24), (20, 12), (200, 2)):
        for bursts in (False, True):
            raised = sum(a.revision == 0 for a in mine(simulated_stints(vehicles, 30 * months, bursts=bursts)))
            print(f"  {vehicles} vehicles, {'in bursts' if bursts else 'independent'}: {raised} in {months} months")


def bangalore_stints(folder: Path) -> tuple[list[Stint], GroupSettings]:
    """What the fleet's monitor hands to its advisors."""
    settings = GroupSettings(timezone="Asia/Kolkata")
    readings, _ = read_recording([folder], load_map(Path(__file__).parents[1] / "examples/maps/bangalore.toml"))
    with patch.object(EmergingRisk, "observe") as observe:
        FleetMonitor("fleet", ResolvedSettings(settings)).process(Arrivals.on_time(readings), Outputs())
    return [call.args[0] for call in observe.call_args_list], settings


def report_bangalore(folder: Path) -> None:
    stints, settings = bangalore_stints(folder)
    months = len({stint.start // DAY_S for stint in stints}) / 30
    began = time.process_time()
    real = [alert for alert in mine(stints, settings) if alert.revision == 0]
    print(f"Bangalore, {len(stints):,} stints on {months:.1f} months of days (target when shuffled: at most 1 a month)")
    print(f"  as recorded: {len(real)} raised in {time.process_time() - began:.1f} s, such as: {real[-1].message}")
    raised = 0
    for seed in range(SHUFFLES):
        order = np.random.default_rng(seed).permutation(len(stints))
        shuffled = (replace(stint, alerts=stints[other].alerts) for stint, other in zip(stints, order, strict=True))
        raised += sum(alert.revision == 0 for alert in mine(shuffled, settings))
    print(f"  alerts shuffled among the stints: {raised} in {SHUFFLES * months:.0f} months")

    # The harder case: runs of alerts stay together, and land on the consecutive stints of some other trip.
    by_trip = sorted(range(len(stints)), key=lambda place: stints[place].trip)
    trips = [list(places) for _, places in groupby(by_trip, key=lambda place: stints[place].trip)]
    raised = 0
    for seed in range(SHUFFLES):
        donors = [place for trip in np.random.default_rng(seed).permutation(len(trips)) for place in trips[trip]]
        donor_of = dict(zip(by_trip, donors, strict=True))
        shuffled = (replace(stint, alerts=stints[donor_of[place]].alerts) for place, stint in enumerate(stints))
        raised += sum(alert.revision == 0 for alert in mine(shuffled, settings))
    print(f"  whole trips' alerts shuffled: {raised} in {SHUFFLES * months:.0f} months")


def report_planted() -> None:
    print("Simulated, 20 vehicles, 2% of stints raised on days 14-34, 5 seeds (target: found)")
    cases = [(PLANTED, evening_in_area_3, 0.3), ("Harsh swerving for van-3", lambda s: s.device == "van-3", 0.15)]
    cases.append(("Harsh swerving in area-3", lambda s: s.area == "area-3", 0.08))
    for name, applies, rate in cases:
        found, retired, others = [], [], 0
        for seed in range(5):
            alerts = mine(planted(simulated_stints(20, 55, seed, bursts=True), applies, (14, 34), rate, seed))
            own = [alert for alert in alerts if alert.detail == name]
            found += [(alert.start.timestamp() - START) / DAY_S - 14 for alert in own[:1]]
            retired += [(alert.end.timestamp() - START) / DAY_S - 34 for alert in own[-1:] if alert.end]
            others += sum(alert.revision == 0 for alert in alerts) - bool(own)
        print(
            f"  {name}, to {rate:.0%}: found {len(found)} times after a median {np.median(found):.1f} days, "
            f"retired {len(retired)} times {np.median(retired):.1f} days after it ended; {others} other alerts"
        )


def report_cost() -> None:
    print("Simulated, 500 areas (a stint is 300 readings at 1 Hz)")
    for vehicles, days in ((20, 60), (1000, 8), (10_000, 1)):
        stints = list(simulated_stints(vehicles, days, bursts=True, areas=500))
        advisor, out, longest = EmergingRisk("fleet", GroupSettings()), Outputs(), 0.0
        began = time.process_time()
        for first in range(0, len(stints), 100):
            before = time.process_time()
            for stint in stints[first : first + 100]:
                advisor.observe(stint, out)
            longest = max(longest, time.process_time() - before)
        each, state = (time.process_time() - began) / len(stints), len(pack(advisor.snapshot()))
        print(
            f"  {vehicles:,} vehicles: {each * 1e6:.1f} µs a stint, longest pause {longest * 1e3:.0f} ms, "
            f"state {state / 1e6:.1f} MB"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the public recordings")
    data = parser.parse_args().data
    report_false_alerts()
    report_bangalore(data / "bangalore")
    report_planted()
    report_cost()
