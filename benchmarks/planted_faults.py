"""Plants simulated faults in real station readings, for `benchmarks.station_faults`."""

from typing import NamedTuple

import numpy as np
import pandas as pd

HOUR = 3600
KINDS = ("stuck", "offset", "spike", "dead state", "late")
FAULT_HOURS, EVERY_HOURS = 48, 240  # so a fifth of a station's neighbours are faulty too


class Planted(NamedTuple):
    rows: pd.DataFrame  # the readings as the faulty stations send them, with the time of `arrival`
    faults: pd.DataFrame  # device, kind, start, end


def plant(sound: pd.DataFrame, since: float, seed: int = 0) -> Planted:
    """Each station gets a fault of two days in every ten, at a random time. The kinds take turns."""
    random, parts, faults = np.random.default_rng(seed), [], []
    for device, rows in sound.assign(arrival=sound["time"]).groupby("device"):
        first = since + random.uniform(0, EVERY_HOURS * HOUR)
        for start in np.arange(first, rows["time"].max(), EVERY_HOURS * HOUR):
            kind, end = KINDS[len(faults) % len(KINDS)], start + FAULT_HOURS * HOUR
            during = rows.index[(rows["time"] >= start) & (rows["time"] < end)]
            if rows.loc[during, "surface_temp"].notna().any():
                rows.loc[during] = _broken(rows.loc[during].copy(), kind, random)
                faults.append((device, kind, start, end))
        parts.append(rows)
    rows = pd.concat(parts).sort_values(["arrival", "time"], kind="stable")
    return Planted(rows, pd.DataFrame(faults, columns=["device", "kind", "start", "end"]))


def _broken(rows: pd.DataFrame, kind: str, random: np.random.Generator) -> pd.DataFrame:
    surface = rows["surface_temp"]
    if kind == "stuck":
        rows["surface_temp"] = surface * 0 + surface.dropna().iloc[0]
    elif kind == "offset":  # too warm, since only that can hide ice
        rows["surface_temp"] = (surface + random.uniform(2, 8)).round(1)
    elif kind == "spike":  # one reading in ten, either way
        sizes = random.uniform(4, 15, len(rows)) * random.choice([-1, 1], len(rows))
        rows["surface_temp"] = (surface + sizes * (random.random(len(rows)) < 0.1)).round(1)
    elif kind == "dead state":  # the grip and the freezing point come from the same sensor
        rows["surface_state"], rows["grip"], rows["freezing_point"] = "dry", np.nan, np.nan
    elif random.random() < 0.5:
        rows["arrival"] += 80 * 60
    else:  # uploaded each hour, 50 minutes late
        rows["arrival"] = np.ceil(rows["time"] / HOUR) * HOUR + 50 * 60
    return rows
