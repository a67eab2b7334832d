"""Scores icing alerts against what the stations then measured, beside the rule "wet and under 2 °C".

A freeze is a moist or wet road reaching 0 °C after an hour above it. It was warned of if an alert had been open for
an hour by then. A warning is an alert that opened while the road was above 0 °C: one that opens on a road already
frozen can hardly be false, so those are counted only under "all alerts".

Both flatter a long alert, so each has a stricter twin: a first freeze is one with no frost in the 12 hours before,
and "none in 6 h" asks that freezing follow within six hours of the warning.
"""

import numpy as np
import pandas as pd

from roadwatch.telemetry.readings import Readings

STEP = pd.Timedelta("15min")
HOUR = 4  # steps


class Truth:
    """Tables by quarter hour (rows) and station, from readings that no check of roadwatch's has touched."""

    def __init__(self, readings: Readings) -> None:
        state = readings.column("surface_state")
        rows = pd.DataFrame(
            {
                "step": pd.to_datetime(readings.time, unit="s", utc=True).ceil(STEP),
                "station": readings.device,
                "surface": readings.column("surface_temp"),
                "wet": (state == "moist") | (state == "wet"),
                "ice": (state == "ice") | (state == "frost"),
            }
        )
        latest = rows.dropna(subset="surface").groupby(["step", "station"]).last().astype(float)
        tables = latest.unstack().asfreq(STEP).ffill(limit=1)
        self.surface, self.wet, ice = tables["surface"], tables["wet"] == 1, tables["ice"]
        thawed_before = (self.surface > 0).rolling(HOUR).sum().shift() == HOUR
        self.frozen, self.ice = self.surface <= 0, ice == 1
        self.freezes = self.frozen & thawed_before & (self.wet | self.wet.shift(fill_value=False))
        self.first_freezes = self.freezes & (self.frozen.rolling(12 * HOUR, min_periods=1).sum().shift() == 0)
        self.ice_onsets = self.ice & ((ice == 0).rolling(HOUR).sum().shift() == HOUR)

    def simple_rule(self) -> pd.DataFrame:
        """Its episodes. Each lasts until three hours after its cause; ours also last while the forecast is bad."""
        on = (self.wet & (self.surface < 2)).rolling(3 * HOUR, min_periods=1).max().astype(int)
        edges = np.diff(on.to_numpy(), axis=0, prepend=0, append=0).T
        (station, start), (_, end) = np.nonzero(edges == 1), np.nonzero(edges == -1)
        first = on.index[0]
        return pd.DataFrame({"device": on.columns[station], "start": first + STEP * start, "end": first + STEP * end})


def episodes_of(revisions: pd.DataFrame) -> pd.DataFrame:
    """From every revision of the alerts, as `replay --alerts` writes them."""
    episodes = revisions[revisions["kind"] == "icing"].groupby("id").tail(1)
    times = {name: pd.to_datetime(episodes[name], utc=True) for name in ("start", "end")}
    return episodes[["device"]].assign(**times)


def score(truth: Truth, episodes: pd.DataFrame, since: str) -> pd.DataFrame:
    """A row for each month, and one for all."""
    steps, stations = truth.surface.index, truth.surface.columns
    surface, frozen, ice = (table.to_numpy() for table in (truth.surface, truth.frozen, truth.ice))
    open_for = np.full(surface.shape, -1)
    episodes = episodes[episodes["device"].isin(stations) & episodes["start"].between(steps[0], steps[-1])]
    starts, ends = steps.searchsorted(episodes["start"]), steps.searchsorted(episodes["end"].fillna(steps[-1] + STEP))
    alerts = []
    for column, start, end in zip(stations.get_indexer(episodes["device"]), starts, ends, strict=True):
        open_for[start:end, column] = np.arange(end - start)
        froze, known = frozen[start:end, column].any(), ~np.isnan(surface[start:end, column])
        if froze or 2 * known.sum() > len(known):  # otherwise an outage hides what happened
            soon = frozen[start : min(end, start + 6 * HOUR + 1), column].any()
            alerts.append((steps[start], surface[start, column] > 0, froze, soon, ice[start:end, column].any()))
    outcomes = pd.DataFrame(alerts, columns=["start", "ahead", "froze", "soon", "iced"])

    def row(rows: np.ndarray, alerts: pd.DataFrame) -> dict[str, float]:
        events = (truth.freezes, truth.first_freezes, truth.ice_onsets)
        notice, first_notice, ice_notice = (open_for[rows][table.to_numpy()[rows]] for table in events)
        warnings, ice_hits = alerts[alerts["ahead"]], (ice_notice >= HOUR).sum()
        return {
            "freezes": len(notice),
            "warned 1 h ahead": (notice >= HOUR).mean(),
            "first freezes": len(first_notice),
            "of those warned": (first_notice >= HOUR).mean(),
            "median notice h": np.median(notice[notice >= 0]) / HOUR,
            "warnings": len(warnings),
            "no freezing": 1 - warnings["froze"].mean(),
            "none in 6 h": 1 - warnings["soon"].mean(),
            "of all alerts": 1 - alerts["froze"].mean(),
            "thawed time in alert": (open_for[rows][surface[rows] > 0] >= 0).mean(),
            "sensor ice": len(ice_notice),
            "ice warned": ice_hits / max(len(ice_notice), 1),
            "ice CSI": ice_hits / max(len(ice_notice) + (~alerts["iced"]).sum(), 1),
        }

    scored, outcomes = steps >= since, outcomes[outcomes["start"] >= since]
    months, alert_months = steps.strftime("%Y-%m"), outcomes["start"].dt.strftime("%Y-%m")
    table = {month: row(scored & (months == month), outcomes[alert_months == month]) for month in alert_months.unique()}
    return pd.DataFrame.from_dict(dict(sorted(table.items())) | {"all": row(scored, outcomes)}, orient="index").round(3)
