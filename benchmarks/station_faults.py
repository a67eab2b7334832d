"""How often a faulty station's icy road is shown as safe: python -m benchmarks.station_faults [FOLDER]

The Lithuanian and Wisconsin winters are run on the starter model, as they are and with simulated faults planted in
them. To measure another release, run this file by its path with PYTHONPATH=ITS_FOLDER:.

A road is *at risk* when its untouched readings show ice, frost, snow or slush at up to 0.5 °C, or a moist or wet road
at or below its freezing point. It is *safe* when nothing is falling, and they show it above 3 °C in none of those
states, or dry and at least 1 °C above the dew point. It is *shown as safe* when
 its outlook is `clear` or `cold_dry`.
"""

import argparse
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.planted_faults import HOUR, KINDS, plant
from roadwatch.models.settings import GroupSettings
from roadwatch.readers.column_maps import load_map
from roadwatch.readers.recordings import read_recording
from roadwatch.store.group_settings import resolve
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.stream.stations.monitor import StationMonitor
from roadwatch.telemetry.events import Alert, StationStatus
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.readings import Readings

MAP = Path(__file__).parents[1] / "examples" / "maps" / "lithuania.toml"
STEP, DAY = 900, 24 * HOUR
MONTH_STEPS = 30.4 * DAY / STEP
WARM_UP_DAYS, WISCONSIN_COPIES = 3, 12
PERIODS = {"autumn": ("2021-11-20", "2022-01-01"), "winter": ("2022-01-01", "2022-04-01")}


class Winter(NamedTuple):
    rows: pd.DataFrame
    since: float


class Shown(NamedTuple):
    statuses: pd.DataFrame  # by step and device: outlook, reason
    faults: pd.DataFrame  # each `sensor_fault`: device, start, sensor, check


def _rows(readings: Readings, places: dict) -> pd.DataFrame:
    rows = pd.DataFrame({"time": readings.time, "device": readings.device, **readings.columns})
    for index, name in ((1, "lat"), (2, "lon")):
        rows[name] = rows["device"].map({station: place[index] for station, place in places.items()})
    return rows.assign(freezing_point=readings.column("freezing_point"))


def lithuania(data: Path, period: str) -> Winter:
    since, until = (pd.Timestamp(day, tz="UTC") for day in PERIODS[period])
    days = pd.date_range(since - pd.Timedelta(days=WARM_UP_DAYS), until)
    files = [file for day in days for file in (data / "lithuania" / "logs").glob(f"*{day:%Y%m%d}*")]
    places = resolve(GroupSettings(), MAP, data / "lithuania" / "stations.csv").stations
    rows = _rows(read_recording(files, load_map(MAP))[0], places)
    return Winter(rows[rows["time"] < until.timestamp()], since.timestamp())


def wisconsin(data: Path, copies: int) -> Winter:
    """Three stations hold few faults, so they are copied: each copy 15° further east and an hour earlier, which gives
    it the same sun and no new neighbours."""
    places = resolve(GroupSettings(), None, data / "wisconsin" / "stations.csv").stations
    rows = _rows(read_recording([data / "wisconsin" / "readings.csv.gz"])[0], places)
    moved = (
        rows.assign(device=rows["device"] + f"-{n}", time=rows["time"] - n * HOUR, lon=rows["lon"] + 15 * n)
        for n in range(copies)
    )
    return Winter(pd.concat(moved, ignore_index=True).sort_values("time"), rows["time"].min() + WARM_UP_DAYS * DAY)


def run(rows: pd.DataFrame, since: float) -> Shown:
    columns = {name: rows[name].to_numpy(float) for name in rows if name in FIELDS and not FIELDS[name].text}
    for name in ("surface_state", "precipitation_type"):
        columns[name] = np.where(rows[name].isna(), None, rows[name].to_numpy(object))
    readings = Readings(rows["time"].to_numpy(), rows["device"].to_numpy(object), columns)
    now = rows.get("arrival", rows["time"]).to_numpy()
    arrivals = Arrivals(readings, now, np.zeros(len(now), np.int8), np.zeros(len(now), bool))
    monitor, statuses, faults = StationMonitor("roads", resolve(GroupSettings(), None, None)), [], []
    for start in range(0, len(now), 20_000):
        monitor.process(arrivals[start : start + 20_000], out := Outputs())
        for event in out.events:
            if isinstance(event, StationStatus) and (at := event.time.timestamp()) >= since:
                statuses.append((at, event.station, event.outlook, event.reason))
            elif isinstance(event, Alert) and event.kind == "sensor_fault" and not event.revision:
                faults.append(
                    (event.device, event.start.timestamp(), event.evidence["sensor"], event.evidence["check"])
                )
    opened = pd.DataFrame(faults, columns=["device", "start", "sensor", "check"])
    shown = pd.DataFrame(statuses, columns=["step", "device", "outlook", "reason"]).set_index(["step", "device"])
    return Shown(shown, opened[opened["start"] >= since])


def truth_of(rows: pd.DataFrame) -> pd.DataFrame:
    """By step and device, from the last reading of each step."""
    last = rows.assign(step=np.ceil(rows["time"] / STEP) * STEP).drop_duplicates(["step", "device"], keep="last")
    last = last.set_index(["step", "device"])
    surface, state = last["surface_temp"], last["surface_state"]
    covered = state.isin(["ice", "frost", "snow", "slush"])
    frozen = state.isin(["moist", "wet"]) & (surface <= last["freezing_point"].fillna(0))
    safe = ((surface > 3) & ~covered) | ((state == "dry") & (surface >= last["dew_point"] + 1))
    safe &= last["precipitation_type"].fillna("none").isin(["none", "fog"]) & ~(
        last.get("precipitation", surface * 0) > 0
    )
    return pd.DataFrame({"at_risk": (covered & (surface <= 0.5)) | frozen, "safe": safe, "cold": surface <= 0})


def real_fault(rows: pd.DataFrame, sensor: str, start: float) -> str:
    """What a station's own readings show within a day of an alert, by rules that share no code with roadwatch.

    These labels are model-labelled: no record of repairs confirms them.
    """
    near = rows[(rows["time"] - start).abs() <= DAY].set_index("time")
    values, before = near[sensor].dropna(), near.loc[start - 1.5 * HOUR : start, sensor]
    if before.isna().all():
        return "absent for 90 minutes while the station reports"
    runs = values.index.to_series().groupby((values != values.shift()).cumsum().to_numpy())
    hours = (runs.max() - runs.min()).max() / HOUR
    if sensor == "surface_state":
        falling = near["precipitation_type"].isin(["rain", "drizzle", "sleet", "snow"]).mean()
        return "one state for 36 hours, with rain or snow for a tenth of them" if hours >= 36 and falling >= 0.1 else ""
    if sensor not in ("surface_temp", "air_temp", "dew_point"):
        return ""
    if hours >= 24:
        return "the same value for 24 hours"
    if (values.diff().abs()[values.index.to_series().diff() <= HOUR / 2] > 10).any():
        return "a jump of over 10 °C between two readings"
    gap = near["dew_point" if sensor == "dew_point" else "surface_temp"] - near["air_temp"]
    if (gap > 2).sum() >= 3 if sensor == "dew_point" else ((gap < -10) | (gap > 30)).sum() >= 3:
        return "impossible beside the air temperature"
    return ""


def share(part: pd.Series) -> str:
    return f"{part.mean():.2%} of {len(part) * STEP / HOUR:,.0f} h"


def report_sound(winter: Winter) -> Shown:
    shown = run(winter.rows, winter.since)
    both = truth_of(winter.rows).join(shown.statuses, how="inner")
    is_unknown, is_safe = both["outlook"] == "unknown", both["outlook"].isin(["clear", "cold_dry"])
    print("Nothing planted")
    print("  at risk and shown as safe:", share(is_safe[both["at_risk"]]))
    print("  safe and shown as unknown:", share(is_unknown[both["safe"]]))
    print("  of those, below 0 °C:     ", share(is_unknown[both["safe"] & both["cold"]]))
    print("  safe and shown as icing:  ", share((both["outlook"] == "icing")[both["safe"]]))
    print("  shown as unknown, of all: ", share(is_unknown))
    stations, faults = dict(list(winter.rows.groupby("device"))), shown.faults
    real = [real_fault(stations[fault.device], fault.sensor, fault.start) for fault in faults.itertuples()]
    months = len(both) / MONTH_STEPS
    print(f"  sensor faults a station-month ({months:.0f} of them): {len(real) / months:.2f} in all,", end=" ")
    print(f"{real.count('') / months:.2f} false (target: under 1)")
    listed = faults.assign(real=[label or "(false)" for label in real]).groupby(["real", "sensor", "check"])["device"]
    print(listed.agg(alerts="size", stations=lambda devices: " ".join(sorted(set(devices))[:8])).to_string())
    return shown


def report_planted(winter: Winter) -> pd.DataFrame:
    planted = plant(winter.rows, winter.since)
    shown = run(planted.rows, winter.since)
    both = truth_of(winter.rows).join(shown.statuses, how="inner").reset_index()
    during = both.merge(planted.faults, on="device").query("start <= step < end")
    print("Planted (target: under 1% of the hours at risk shown as safe)")
    for kind in (*KINDS, "all"):
        hours = during if kind == "all" else during[during["kind"] == kind]
        at_risk, safe = hours["outlook"][hours["at_risk"]], hours["outlook"][hours["safe"]]
        print(
            f"  {kind:10}  at risk and shown as safe: {share(at_risk.isin(['clear', 'cold_dry'])):18}",
            f"as unknown: {(at_risk == 'unknown').mean():4.0%}   safe and shown as icing: {share(safe == 'icing')}",
        )
    return during


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data"), help="the public recordings")
    parser.add_argument("--autumn", action="store_true", help="only the weeks on which the limits were chosen")
    arguments = parser.parse_args()
    for name in ["autumn"] if arguments.autumn else ["winter", "Wisconsin"]:
        started, is_lithuania = time.process_time(), name in PERIODS
        print(f"\n{f'Lithuania, {name}' if is_lithuania else name}", flush=True)
        winter = lithuania(arguments.data, name) if is_lithuania else wisconsin(arguments.data, 1)
        report_sound(winter)
        report_planted(winter if is_lithuania else wisconsin(arguments.data, WISCONSIN_COPIES))
        print(f"  {time.process_time() - started:.0f} s of CPU", flush=True)


if __name__ == "__main__":
    main()
