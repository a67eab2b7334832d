"""Times the crash studies on the public crash tables, as an analyst runs them, beside their targets.

python benchmarks/studies.py [DATA] [--only toronto|nass|north_carolina] [--out DIR]
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# Table: the study with its options, and the targets in seconds and in megabytes.
CASES = {
    "toronto": (
        "rules --target INJURY --where INVTYPE=Pedestrian --where INVAGE>=65 --where INJURY=Major|Fatal"
        " --factors 21 --support 0.01 --max-conditions 0",
        60,
        1000,
    ),
    "nass": (
        "factors --target injSeverity --where injSeverity<=4 --group yearacc --group caseid"
        " --merge none=0 --merge minor=1|2 --merge severe=3|4",
        180,
        None,
    ),
    "north_carolina": (
        "factors --target BikeInjury --join CrashID --where BikeInjury!=Unknown*"
        " --merge C+O=C:*|O:* --merge B=B:* --merge K+A=K:*|A:*",
        180,
        None,
    ),
}


def measure(data: Path, table: str, out: Path) -> bool:
    options, max_seconds, max_megabytes = CASES[table]
    arguments = ["study", *options.split(), str(data / "crashes" / table), "--out", str(out / table)]
    print(f"\n$ roadwatch {shlex.join(arguments)}", flush=True)
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", "roadwatch", *arguments]) as process:
        _, status, usage = os.wait4(process.pid, 0)
    seconds, megabytes = time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6
    met = status == 0 and seconds < max_seconds and megabytes < (max_megabytes or float("inf"))
    print(
        f"{table}: {seconds:.0f} s (target {max_seconds}), {usage.ru_utime + usage.ru_stime:.0f} s of CPU, "
        f"{megabytes:.0f} MB in the largest process (target {max_megabytes or 'none'}): {'met' if met else 'MISSED'}"
    )
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data"))
    parser.add_argument("--only", choices=CASES)
    parser.add_argument("--out", type=Path, help="keep the reports here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        tables = [arguments.only] if arguments.only else CASES
        met = [measure(arguments.data, table, arguments.out or Path(scratch)) for table in tables]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
