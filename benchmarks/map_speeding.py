"""Speeding by the road map: lawful simulated drivers beside slower roads and under flyovers, and ones who speed."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.driving.drives import without
from tests.driving.streets import fleet_along, tempting_roads, watch_on, write_streets

LAWFUL, SPEEDING = 89, 110  # km/h, where the limit is 90


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=100, help="of lawful driving, for each row")
    parser.add_argument("--seed", type=int, default=100)
    options = parser.parse_args()
    line, streets = tempting_roads(options.seed)
    print("every  heading  lawful: alerts  measured  speeding: time in alerts  against a wrong limit")
    with TemporaryDirectory() as folder:
        osm = write_streets(Path(folder) / "roads.osm", streets)
        for every in (1, 10, 30):
            for unsent in ((), ("heading",)):
                lawful, fast = (
                    watch_on(osm, without(fleet_along(line, speed, hours, every, options.seed), *unsent))
                    for speed, hours in ((LAWFUL, options.hours), (SPEEDING, options.hours / 10))
                )
                caught = [alert for alert in fast.alerts if alert.kind == "speeding"]
                share = sum(a.evidence["duration_s"] for a in caught) / sum(trip.driving_s for trip in fast.trips)
                wrong = sum(alert.evidence["threshold"] != 90 for alert in caught)
                print(
                    f"{every:3} s  {'no' if unsent else 'yes':7} {lawful.kinds.count('speeding'):15}",
                    f"{lawful.measured['speeding'] / lawful.km:9.0%} {share:25.0%} {wrong:14} of {len(caught)}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
