"""How long a generated network takes to build and to open, and the memory that building it needs.

python -m benchmarks.matching_build [WAYS]

The streets are a grid of 150 m blocks. A way is two blocks long and has 11 nodes; most have a name, and a third
a limit.
"""

import subprocess
import sys
from math import isqrt
from pathlib import Path
from tempfile import TemporaryDirectory

import osmium

STEP = 30 / 111_195  # degrees from one node to the next
KINDS = ["primary", "residential", "residential", "tertiary", "residential", "service", "residential"]
MEASURE = """
import resource, sys, time
from pathlib import Path
started = time.monotonic()
from roadwatch.store.road_maps import RoadMaps
maps = RoadMaps(Path(sys.argv[1]))
network = maps.open(maps.add(Path(sys.argv[2])))
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
print(f"{time.monotonic() - started:.2f} s, {time.process_time():.2f} s of CPU, {peak / 1e9:.2f} GB;", end=" ")
from roadwatch.models.roads.matcher import Matcher
match = Matcher(network).match(0, [0.0], 45.0, 5.001)[0][0]
print(f"way {match['way_id']} of {len(network.arrays.ways):,} matched after {time.monotonic() - started:.2f} s")
"""


def write_grid(path, ways):
    """As text in osmium's OPL format, which it converts many times faster than Python could hand it objects."""
    blocks = isqrt(ways) // 2 * 2 + 2
    side, text = 5 * blocks + 1, path.with_suffix(".opl")
    with text.open("w") as file:
        for row in range(side):
            for column in range(0, side, 5 if row % 5 else 1):
                file.write(f"n{row * side + column + 1} x{5 + column * STEP * 1.41:.7f} y{45 + row * STEP:.7f}\n")
        for number in range(ways):
            (street, piece), northward = divmod(number // 2, blocks // 2), number % 2
            across, along = (5 * street, side) if northward else (5 * street * side, 1)
            nodes = ",".join(f"n{across + (10 * piece + node) * along + 1}" for node in range(11))
            tags = f"highway={KINDS[street % 7]},surface=asphalt" + (
                f",name=Street{number // 20}" if street % 5 else ""
            )
            file.write(f"w{number + 1} T{tags}{'' if number % 3 else f',maxspeed={30 + street % 8 * 10}'} N{nodes}\n")
    with osmium.SimpleWriter(path) as writer:
        osmium.apply(text, writer)
    text.unlink()


def main(ways):
    with TemporaryDirectory() as name:
        extract, cache = Path(name) / "grid.osm.pbf", Path(name) / "roads"
        write_grid(extract, ways)
        for label in ("Build (targets: 300 s and 4 GB for 2 million ways)", "Open, in a new process (target: 2 s)"):
            print(label, end=": ", flush=True)
            subprocess.run([sys.executable, "-c", MEASURE, cache, extract], check=True)
        size = sum(path.stat().st_size for path in cache.rglob("*.npy"))
        print(f"The extract has {extract.stat().st_size / 1e6:.0f} MB, and the network {size / 1e6:.0f} MB")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2_000_000)
