"""Forecasts for places with no station, by leaving real stations out: python -m benchmarks.places [FOLDER]

Lithuania's stations are dealt into folds. A fold at a time becomes places, and its readings serve only as the truth.
"""

import argparse
import math
from pathlib import Path

import numpy as np
import pandas as pd

from roadwatch.app.recordings import live_bundles
from roadwatch.models.bundle import Bundle
from roadwatch.models.settings import GroupSettings, ResolvedSettings
from roadwatch.readers.column_maps import load_map
from roadwatch.readers.recordings import read_recording
from roadwatch.readers.stations import read_stations
from roadwatch.stream.replay import Replay
from roadwatch.telemetry.events import Alert, Forecast, last_revisions
from roadwatch.telemetry.lists import Station
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.units import DAY_S, HOUR_S

MAP = Path(__file__).parents[1] / "examples" / "maps" / "lithuania.toml"
LEADS, WARM_UP_S = (1, 3, 6, 12, 18), 3 * DAY_S


def truth(readings: Readings) -> tuple[pd.DataFrame, pd.DataFrame]:
    """By hour and station: the surface temperature, and whether the road was frozen and not dry."""
    rows = pd.DataFrame({name: readings.column(name) for name in ("surface_temp", "surface_state")})
    rows = rows.assign(station=readings.device, hour=np.ceil(readings.time / HOUR_S).astype(int))
    rows = rows[rows.surface_temp.notna() & (rows.hour * HOUR_S - readings.time <= 1200)]
    rows = rows.drop_duplicates(["station", "hour"], keep="last")
    rows["icy"] = ((rows.surface_temp <= 0) & (rows.surface_state != "dry")).where(rows.surface_state.notna())
    hours = range(rows.hour.min(), rows.hour.max() + 1)
    surface, icy = (
        rows.pivot(index="hour", columns="station", values=name).reindex(hours).astype(float)
        for name in ("surface_temp", "icy")
    )
    surface = surface.mask(surface.rolling(12).max() == surface.rolling(12).min())  # a stuck sensor
    return surface, icy.where(surface.notna())


def replay_without(
    left_out: list[str], readings: Readings, stations: dict[str, Station], bundles: list[Bundle], since: float
) -> tuple[list[tuple[object, ...]], list[Alert]]:
    places = {id: {"lat": stations[id].lat, "lon": stations[id].lon} for id in left_out}
    settings = GroupSettings.model_validate({"pavement": {"places": places, "retrain_days": 0}})
    resolved = ResolvedSettings(settings, stations={id: s for id, s in stations.items() if id not in places})
    rows, alerts = [], []
    for out in Replay("roads", resolved, bundles, since).run(readings[~np.isin(readings.device, left_out)]):
        for event in out.events:
            if isinstance(event, Forecast) and event.is_hourly and (event.station in places or not event.estimated):
                case = event.station in places, int(event.issued.timestamp() // HOUR_S), event.station
                lists = event.surface_temp, event.low, event.high, event.p_ice
                rows += [(*case, lead, *(values[lead - 1] for values in lists)) for lead in LEADS]
            elif isinstance(event, Alert) and event.device in places:
                alerts.append(event)
    return rows, last_revisions(alerts)


def forecast_scores(cases: pd.DataFrame, surface: pd.DataFrame, icy: pd.DataFrame, lead: int) -> dict[str, float]:
    """Skill is against the share of cases that turned icy."""
    outcomes = {"came": surface.shift(-lead), "icy_now": icy, "iced": icy.rolling(lead).max().shift(-lead)}
    cases = cases.join(pd.DataFrame({name: table.stack() for name, table in outcomes.items()}), ["hour", "station"])
    known, judged = cases.dropna(subset="came"), cases.dropna(subset="iced")

    def skill(rows: pd.DataFrame) -> float:
        return float(1 - ((rows.p_ice - rows.iced) ** 2).mean() / rows.iced.var(ddof=0))

    return {
        "cases": len(known),
        "MAE": (known.surface - known.came).abs().mean(),
        "in interval": known.came.between(known.low, known.high).mean(),
        "half width": ((known.high - known.low) / 2).mean(),
        "p_ice skill": skill(judged),
        "from no ice": skill(judged[judged.icy_now == 0]),
    }


def warning_scores(alerts: list[Alert], icy: pd.DataFrame, since: float) -> dict[str, float]:
    """An onset is ice after six hours with none. A warning is idle if no ice comes within six hours."""
    under, notice = (pd.DataFrame(False, icy.index, icy.columns) for _ in range(2))
    soon, idle = icy.rolling(7, min_periods=4).max().shift(-6), []
    for alert in alerts:
        start = math.ceil(alert.start.timestamp() / HOUR_S)
        end = alert.end.timestamp() // HOUR_S if alert.end else icy.index[-1]
        under.loc[start:end, alert.device] = notice.loc[start + 1 : end, alert.device] = True
        idle.append(1 - soon[alert.device].get(start, np.nan))
    onset = (icy == 1) & (icy.rolling(6).max().shift() == 0)
    scored = (icy.index * HOUR_S >= since)[:, None]
    return {
        "icy hours under a warning": under.to_numpy()[(icy == 1).to_numpy() & scored].mean(),
        "other hours under a warning": under.to_numpy()[(icy == 0).to_numpy() & scored].mean(),
        "onsets warned an hour ahead": notice.to_numpy()[onset.to_numpy() & scored].mean(),
        "idle warnings": float(np.nanmean(idle)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data"), help="the public recordings")
    parser.add_argument("--since", default="2021-12-01")
    parser.add_argument("--until", default="2022-01-01")
    parser.add_argument("--folds", type=int, default=4)
    parser.add_argument("--runs", type=int, default=2, help="how many of the folds to leave out")
    parser.add_argument("--models", type=Path, help="trained until --since; the starter model has seen December")
    arguments = parser.parse_args()
    since, until = (pd.Timestamp(day, tz="UTC").timestamp() for day in (arguments.since, arguments.until))
    folder, names = arguments.data / "lithuania", load_map(MAP)
    stations = read_stations(folder / "stations.csv", names)
    readings, _ = read_recording(folder / "logs", names, stations=stations, until=until)
    readings = readings[readings.time >= since - WARM_UP_S]
    (surface, icy), bundles = truth(readings), live_bundles(arguments.models, "default", named=bool(arguments.models))
    ids, tables, alerts = sorted(stations.keys() & set(surface.columns)), [], []
    left_out = [id for fold in range(arguments.runs) for id in ids[fold :: arguments.folds]]
    for fold in range(arguments.runs):
        rows, warnings = replay_without(ids[fold :: arguments.folds], readings, stations, bundles, since)
        tables.append(
            pd.DataFrame(rows, columns=["is_place", "hour", "station", "lead", "surface", "low", "high", "p_ice"])
        )
        alerts += warnings
    forecasts = pd.concat(tables).drop_duplicates(["is_place", "hour", "station", "lead"])
    forecasts = forecasts[forecasts.station.isin(left_out)]
    for title, is_place in (("As places", True), ("The same roads with their stations", False)):
        by_lead = forecasts[forecasts.is_place == is_place].groupby("lead")
        scores = {lead: forecast_scores(cases, surface, icy, lead) for lead, cases in by_lead}
        print(title, pd.DataFrame(scores).T.round(3).to_string(), sep="\n")
    print(pd.Series(warning_scores(alerts, icy[left_out], since)).round(3).to_string())


if __name__ == "__main__":
    main()
