"""The estimate for a station whose surface sensor worked until lately: python -m benchmarks.site_offsets

Every five days, what the engine has learned of each site is frozen, as if that one sensor had failed. The estimates of
the days after are scored against its hidden readings, beside those for a typical site. Then faults are planted in a
sixth of Lithuania's sensors before they fail. The model is the starter. It takes about three minutes of CPU.
"""

import argparse
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.surface_estimate import read_elsewhere, read_lithuania, step_hours
from roadwatch.models.pavement.estimator_features import estimator_features
from roadwatch.models.pavement.model import STARTER_FOLDER, Models, PavementModel
from roadwatch.models.pavement.network import Network
from roadwatch.models.pavement.site_offsets import SAMPLED_S, SiteOffsets, SiteOffsetsState
from roadwatch.store.bundles import load_bundle
from roadwatch.stream.stations.estimating import Estimating
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.units import DAY_S, HOUR_S

STARTER = Models.of(None, PavementModel.of(load_bundle(STARTER_FOLDER)))
SCORED_EVERY_HOURS, FAILURE_EVERY_DAYS, SPANS = 7, 5, (0, 3, 14, 30, 60)
# The days for which a fault lasts before the sensor fails, and its readings from the true ones and the days gone.
FAULTS = {
    "stuck for 2 days": (2, lambda true, days: true[:1]),
    "2.5 °C too warm for 5 days": (5, lambda true, days: true + 2.5),
    "drifting up 0.5 °C a day for 8 days": (8, lambda true, days: true + 0.5 * days),
    "drifting down 0.1 °C a day for 25 days": (25, lambda true, days: true - 0.1 * days),
}


def learned(readings: Readings, failures: np.ndarray) -> dict[float, SiteOffsetsState]:
    """What the engine knows at each of these times. It steps from the first reading, to have the slots of `hidden`."""
    network, known = Network(), {}
    estimating = Estimating(network, lambda: STARTER)
    for _ in step_hours(network, readings):
        estimating.learn()
        if network.time in failures:
            known[network.time] = deepcopy(estimating.sites.snapshot())
        if network.time >= failures[-1]:
            break
    return known


def hidden(readings: Readings, states: list[tuple[str, float, SiteOffsetsState]]) -> pd.DataFrame:
    """The errors in the days after each failure. `states` has a name, the time, and what was known by then."""
    network, parts = Network(), []
    sites = SiteOffsets(network)
    for _ in step_hours(network, readings):
        recent = [state for state in states if 0 < network.time - state[1] <= SPANS[-1] * DAY_S]
        slots = np.flatnonzero(network.fresh())
        if network.time // HOUR_S % SCORED_EVERY_HOURS or not recent or not len(slots):
            continue
        features, true = estimator_features(network.window(), slots), network.now("surface_temp")[slots]
        typical = STARTER.estimator.predict(features)
        for name, failed, state in recent:
            sites.restore(state)
            site = sites.correct(slots, features, typical, typical)
            errors = {"site": site.surface - true, "typical": typical.surface - true}
            errors |= {"air": features["air_temp"] - true, "±": site.width, "typical ±": typical.width}
            about = {"name": name, "days": (network.time - failed) / DAY_S, "station": slots, "true": true}
            parts.append(pd.DataFrame(errors | about | {"day": features["sun.height"] > 0}))
    return pd.concat(parts).dropna(subset="site")


def planted(readings: Readings, failure: float, days: float, fault) -> Readings:
    surface, gone = readings.column("surface_temp").copy(), (readings.time - failure) / DAY_S + days
    for device in list(dict.fromkeys(readings.device))[::6]:
        rows = (readings.device == device) & (gone >= 0) & ~np.isnan(surface)
        surface[rows] = fault(surface[rows], gone[rows])
    return readings.with_columns({"surface_temp": surface})


def scores(rows: pd.DataFrame) -> dict[str, float]:
    errors = rows[["site", "typical", "air"]].abs()
    used, cover = (rows["site"] != rows["typical"]).mean(), (errors["site"] <= rows["±"]).mean()
    return {"estimates": len(rows), **errors.mean(), "used": used, "cover": cover, **rows[["±", "typical ±"]].mean()}


def show(title: str, parts: dict[str, pd.DataFrame]) -> None:
    table = pd.DataFrame.from_dict({name: scores(rows) for name, rows in parts.items() if len(rows)}, orient="index")
    print(f"\n{title}\n{table.to_string(float_format='{:.3f}'.format)}", flush=True)


def measure(title: str, readings: Readings, since: float, faults: dict) -> None:
    failures = np.arange(since // DAY_S * DAY_S, readings.time[-1], FAILURE_EVERY_DAYS * DAY_S)
    states = [("sound", *known) for known in learned(readings, failures).items()]
    late = failures[-4:][:1]  # one failure, with a fortnight left to score
    for name, fault in ({"no fault": (0, lambda true, days: true)} | faults if faults else {}).items():
        states += [(name, *known) for known in learned(planted(readings, late[0], *fault), late).items()]
    rows = hidden(readings, states)
    sound, faulty = rows[rows["name"] == "sound"], rows[(rows["name"] != "sound") & (rows["station"] % 6 == 0)]
    spans = {f"days {span}": part for span, part in sound.groupby(pd.cut(sound["days"], SPANS), observed=True)}
    first = sound[sound["days"] <= 14]
    parts = {"day": first[first["day"]], "night": first[~first["day"]], "near 0 °C": first[first["true"].abs() <= 2]}
    show(title, spans | {"14 days": first} | {f"14 days, {name}": part for name, part in parts.items()})
    if faults:
        show("The 14 days after a planted fault", dict(iter(faulty[faulty["days"] <= 14].groupby("name"))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data"), help="the public recordings")
    parser.add_argument("--since", default="2022-01-01", help="the first failure; use 2021-11-01 to try out a change")
    parser.add_argument("--until", default="2022-04-01")
    arguments = parser.parse_args()
    since, until = (pd.Timestamp(day, tz="UTC").timestamp() for day in (arguments.since, arguments.until))
    readings = read_lithuania(arguments.data)
    measure("Lithuania", readings[(readings.time >= since - SAMPLED_S) & (readings.time < until)], since, FAULTS)
    for name, readings in read_elsewhere(arguments.data).items():
        measure(name, readings, readings.time[0] + 14 * DAY_S, {})


if __name__ == "__main__":
    main()
