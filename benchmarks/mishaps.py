"""A live installation under a seeded mix of faults: is anything lost, and is any blindness unreported?

The traffic is simulated. The seed fixes the draws, but not how they fall between the processes' own steps.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.faults.live_site import Site
from tests.faults.mishaps import mix
from tests.servers import wait_for

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--apart", type=float, default=0.8, help="seconds between two draws, on average")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the logs and data")
    parser.add_argument("--mosquitto", action="store_true", help="in place of the embedded broker")
    options = parser.parse_args()
    with TemporaryDirectory() as folder, Site(options.keep or Path(folder), options.mosquitto) as site:
        counts = mix(site.start(), options.faults, options.seed, options.apart)
        readings, alerts = site.settle(180)
        print(f"{counts.total():,} faults in {site.watched_s / 60:.0f} min: {dict(counts.most_common())}")
        print(f"The journal was full {site.server.log.read_text().count('journal is full')} times.")
        for device, times in site.sent.items():
            print(f"{device}: {len(readings[device])} of {len(times):,} readings lost")
        if options.mosquitto:
            unsaved = sum(map(site.mosquitto_may_have_lost, readings["tracker"]))
            print(f"Of the tracker's, {unsaved} were confirmed by Mosquitto within 32 s before it was killed.")
        for device, times in site.alerts_due.items():
            print(f"{device}: {len(alerts[device])} of {len(times):,} alerts not in the console")
        print(f"/healthz passed for {site.healthy_s / site.watched_s:.0%} of the time.")
        print(f"While it passed, no alert waited longer than {site.longest_unreported_s:.0f} s in all.")
        print("Other alerts:", dict(site.console_rows("SELECT kind, count(*) FROM alerts GROUP BY kind")))
        wait_for(site.is_healthy, "/healthz to pass again")
