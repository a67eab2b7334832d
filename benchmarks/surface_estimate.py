"""The estimate for a station with no surface sensor, beside the naive answers: python -m benchmarks.surface_estimate

Lithuania: trained until `--since`, and scored at each whole hour of the months after, with no retraining. A station's
surface is in none of its inputs. It is estimated by a model whose training had the surfaces of its fold, a fifth of
the stations, neither as outcomes nor as neighbours. Then the same hours on simulated worse networks, and Wisconsin
and Stockholm on the starter. It takes about three minutes of CPU.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from roadwatch.models.pavement.estimator import SurfaceEstimator
from roadwatch.models.pavement.key_factors import CANDIDATES
from roadwatch.models.pavement.model import STARTER_FOLDER, PavementModel
from roadwatch.models.pavement.network import STEP_S, STEPS_PER_HOUR, Network, Window
from roadwatch.readers.column_maps import load_map
from roadwatch.readers.recordings import read_recording
from roadwatch.readers.stations import read_stations
from roadwatch.store.bundles import load_bundle
from roadwatch.telemetry.readings import Readings
from roadwatch.trainer.pavement.cases import hourly_rows, table_of
from roadwatch.trainer.pavement.factors import fit_factors
from roadwatch.trainer.pavement.fit_estimator import columns_of

MAPS = Path(__file__).parents[1] / "examples" / "maps"
FOLDS, TARGET = 5, 0.75
WORSE_EVERY_HOURS = 5


def step_hours(network: Network, readings: Readings) -> Iterator[None]:
    """Steps as the worker does, and pauses at each whole hour."""
    steps = np.ceil(readings.time / STEP_S).astype(int)
    for step in range(steps[0], steps[-1] + 1):
        network.add(readings[slice(*np.searchsorted(steps, [step, step + 1]))])
        network.step_to(step)
        if step % STEPS_PER_HOUR == 0:
            yield


def hours_of(readings: Readings) -> Iterator[tuple[Window, np.ndarray]]:
    """Each whole hour's window, and the stations with a good surface reading to score by."""
    network = Network()
    for _ in step_hours(network, readings):
        if network.fresh().any():
            yield network.window(), np.flatnonzero(network.fresh())


def changed(window: Window, names, change) -> Window:
    return replace(window, hourly=window.hourly | {name: change(window.hourly[name]) for name in names})


def without(window: Window, names, stations: np.ndarray) -> Window:
    return changed(window, names, lambda values: np.where(stations, np.nan, values))


def with_neighbours(window: Window, kept: np.ndarray) -> Window:
    km = window.neighbours.km
    return replace(window, neighbours=replace(window.neighbours, km=np.where(kept | (km == 0), km, 1e4)))


def worse_networks(window: Window, stations: np.ndarray, random) -> Iterator[tuple[str, dict]]:
    count, km = len(window.lat), window.neighbours.km
    rank, some = np.arange(km.shape[1]), random.random(count) < 0.2
    heights = random.uniform(0, 6, count).astype(np.float32)
    faults = ((random.random(count) < 0.1) * random.choice([-6, 6], count)).astype(np.float32)
    faulty, alone = changed(window, ["surface_temp"], lambda values: values + faults), with_neighbours(window, km < 0)
    first_hour = changed(window, window.hourly, lambda v: np.where(np.arange(len(v))[:, None] == 0, v, np.nan))
    windows = {
        "as it is": window,
        "the nearest station only": with_neighbours(window, rank <= 1),
        "the nearest three only": with_neighbours(window, rank <= 3),
        "none within 80 km": with_neighbours(window, km > 80),
        "no neighbours": alone,
        "no coordinates": replace(alone, lat=window.lat * np.nan),
        "no history": first_hour,
        "no weather but the air": without(window, set(CANDIDATES) - {"air_temp"}, np.ones(count, bool)),
    }
    for name, worse in windows.items():
        yield name, hourly_rows(worse, stations)
    yield "no weather of its own", hourly_rows(without(window, CANDIDATES, some), stations[some[stations]])
    hills = changed(window, ["surface_temp", "air_temp", "dew_point"], lambda values: values - heights)
    yield "hills: up to 6 °C colder", hourly_rows(hills, stations)
    sound = stations[faults[stations] == 0]
    yield "a tenth of surfaces 6 °C off", hourly_rows(faulty, sound)
    yield "the same, nearest three only", hourly_rows(with_neighbours(faulty, rank <= 3), sound)


def estimated(rows: pd.DataFrame, estimator: SurfaceEstimator, other: SurfaceEstimator | None) -> pd.DataFrame:
    features = columns_of(rows)
    surface, width = estimator.predict(features)
    return rows.assign(estimate=surface, width=width, other=other.from_weather(features) if other else np.nan)


def scores(rows: pd.DataFrame) -> dict[str, float]:
    """Mean absolute errors in °C, on the hours for which every answer that exists here has a value."""
    names = {"estimate": "estimate", "near.surface": "no trees", "near.plain": "distance", "air_temp": "air"}
    errors = rows[[*names, "other"]].rename(columns=names).sub(rows["surface_temp"], axis=0).abs()
    errors = errors.dropna(axis=1, how="all").dropna()
    width = rows["width"][errors.index]
    return {"hours": len(errors), **errors.mean(), "cover": (errors["estimate"] <= width).mean(), "±": width.mean()}


def show(title: str, parts: dict[str, pd.DataFrame]) -> None:
    table = pd.DataFrame.from_dict({name: scores(rows) for name, rows in parts.items() if len(rows)}, orient="index")
    print(f"\n{title}\n{table.to_string(float_format='{:.3f}'.format, na_rep='')}", flush=True)


def by_conditions(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    months = rows.groupby(pd.to_datetime(rows["time"], unit="s").dt.strftime("%Y-%m"))
    return {
        "all": rows,
        **dict(iter(months)),
        "day": rows[rows["sun.height"] > 0],
        "night": rows[rows["sun.height"] <= 0],
        "surface within 2 °C of 0": rows[rows["surface_temp"].abs() <= 2],
        "estimate within 2 °C of 0": rows[rows["estimate"].abs() <= 2],
    }


def lithuania(readings: Readings, since: float, until: float, other: SurfaceEstimator | None) -> None:
    training, tests, random = defaultdict(list), defaultdict(list), np.random.default_rng(0)
    for window, stations in hours_of(readings):
        if window.time >= until:
            break
        if window.time < since:
            for fold in range(FOLDS):
                hidden = np.arange(len(window.lat)) % FOLDS == fold
                rows = hourly_rows(without(window, ["surface_temp"], hidden), stations[~hidden[stations]])
                training[fold].append(rows)
            continue
        tests["real"].append(hourly_rows(window, stations))
        if window.time // 3600 % WORSE_EVERY_HOURS == 0:
            for name, rows in worse_networks(window, stations, random):
                tests[name].append(rows)
    estimators = [fit_factors(table_of(training.pop(fold)), {}).estimator for fold in range(FOLDS)]

    def left_out(rows: pd.DataFrame) -> pd.DataFrame:
        return pd.concat(estimated(part, estimators[k], other) for k, part in rows.groupby(rows["station"] % FOLDS))

    results = {name: left_out(table_of(hours)) for name, hours in tests.items()}
    real = results.pop("real")
    others = {"stations with no air": real[real["air_temp"].isna()], "with no neighbours": real[real["near.km"].isna()]}
    every = (real["estimate"] - real["surface_temp"]).abs()
    show(f"Lithuania (target: MAE {TARGET} °C, cover 0.8)", by_conditions(real) | others)
    print(f"Every estimate, with or without air and neighbours: {every.mean():.3f} °C in {every.count():,} hours")
    show("The same, made worse (simulated)", results)


def read_lithuania(data: Path) -> Readings:
    names = load_map(MAPS / "lithuania.toml")
    stations = read_stations(data / "lithuania" / "stations.csv", names)
    return read_recording([data / "lithuania" / "logs"], names, stations=stations)[0]


def read_elsewhere(data: Path) -> dict[str, Readings]:
    stations = read_stations(data / "wisconsin" / "stations.csv")
    return {
        "Wisconsin": read_recording(data / "wisconsin" / "readings.csv.gz", stations=stations)[0],
        "Stockholm": read_recording(data / "stockholm", load_map(MAPS / "stockholm.toml"))[0],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data"), help="the public recordings")
    parser.add_argument("--since", default="2022-01-01", help="the end of training; use 2021-12-01 to try out a change")
    parser.add_argument("--until", default="2022-04-01")
    parser.add_argument("--other", type=Path, help="a bundle whose estimate from the weather is shown as `other`")
    arguments = parser.parse_args()
    other = PavementModel.of(load_bundle(arguments.other)).estimator if arguments.other else None
    since, until = (pd.Timestamp(day, tz="UTC").timestamp() for day in (arguments.since, arguments.until))
    lithuania(read_lithuania(arguments.data), since, until, other)

    starter = PavementModel.of(load_bundle(STARTER_FOLDER)).estimator
    for name, readings in read_elsewhere(arguments.data).items():
        rows = estimated(table_of([hourly_rows(*hour) for hour in hours_of(readings)]), starter, other)
        each = {device: rows[rows["station"] == slot] for slot, device in enumerate(dict.fromkeys(readings.device))}
        show(f"{name}, on the starter", by_conditions(rows) | each)


if __name__ == "__main__":
    main()
