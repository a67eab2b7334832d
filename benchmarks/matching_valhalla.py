"""Valhalla's side of `benchmarks.matching`. It runs in an environment of its own, with only `pyvalhalla` installed.

python matching_valhalla.py EXTRACT FOLDER, where FOLDER holds drives.json and is given answers.json.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import valhalla

ATTRIBUTES = ["edge.way_id", "edge.speed_limit", "matched.edge_index"]


def start(extract, folder):
    (folder / "tiles").mkdir()
    config = valhalla.get_config(tile_extract="", tile_dir=folder / "tiles")
    config["mjolnir"]["concurrency"] = 1
    (folder / "valhalla.json").write_text(json.dumps(config))
    command = ["valhalla_build_tiles", "-c", folder / "valhalla.json", extract]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env={"PATH": str(Path(sys.executable).parent)})
    return valhalla.Actor(config)


def match(actor, shape):
    """Each reading's way and limit, and the CPU seconds inside Valhalla. It sees the whole trip, and no headings."""
    options = {"costing": "auto", "shape_match": "map_snap", "filters": {"attributes": ATTRIBUTES, "action": "include"}}
    request, started = json.dumps({"shape": shape, **options}), time.process_time()
    try:
        reply = actor.trace_attributes(request)
    except RuntimeError:  # it found no path
        reply = "{}"
    seconds, reply = time.process_time() - started, json.loads(reply)
    edges = dict(enumerate(reply.get("edges", [])))
    found = [edges.get(point.get("edge_index"), {}) for point in reply.get("matched_points", [{}] * len(shape))]
    return [(edge.get("way_id"), edge.get("speed_limit")) for edge in found], seconds


def main(extract, folder):
    actor, drives = start(extract, folder), json.loads((folder / "drives.json").read_text())
    rounds = [{device: match(actor, shape) for device, shape in drives.items()} for _ in range(3)]
    best = {device: min((each[device] for each in rounds), key=lambda result: result[1]) for device in drives}
    (folder / "answers.json").write_text(json.dumps(best))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
