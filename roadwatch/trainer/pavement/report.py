"""The forecaster's part of the training report."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure, Scatter

from roadwatch.models.pavement.arrays import Values
from roadwatch.models.pavement.features import LEADS
from roadwatch.models.pavement.forecaster import SCORED_LEADS
from roadwatch.telemetry.events import moment
from roadwatch.trainer.pavement.cases import Cases
from roadwatch.trainer.report import Report


class Trial(NamedTuple):
    """Forecasts for cases later than those that the forecaster learned from."""

    cases: Cases
    change: Values
    spread: Values


def describe_forecaster(report: Report, trial: Trial, key_factors: list[str]) -> None:
    cases, truth = trial.cases, trial.cases.change
    forecasts = {
        "Forecast": trial.change,
        "No change": np.zeros_like(truth),
        "As yesterday": np.nan_to_num(cases.features.ahead["shape.yesterday"]),
    }
    errors = {name: np.nanmean(np.abs(change - truth), axis=1) for name, change in forecasts.items()}
    counts = (~np.isnan(truth)).sum(axis=1)
    inside = (np.abs(trial.change - truth) <= trial.spread).sum(axis=1) / counts
    table = pd.DataFrame({"Lead (h)": LEADS, **errors, "Inside the 80% interval": inside, "Cases": counts})
    report.heading("The forecast").text(
        f"The forecaster sees the history of the surface{''.join(f', {name}' for name in key_factors)} and the sun. "
        f"These are its mean absolute errors in °C from {moment(cases.time[0]):%Y-%m-%d} to "
        f"{moment(cases.time[-1]):%Y-%m-%d}, having learned only from earlier hours. The bundle then learned from "
        "all hours. In service, each station's errors and the interval's width are also corrected as readings arrive."
    )
    table = table[table["Lead (h)"].isin(SCORED_LEADS)]
    if lost := ", ".join(f"+{lead} h" for lead in table["Lead (h)"][table["Forecast"] >= table["No change"]]):
        report.warning(f"At {lost} the forecast is no better than assuming no change. More history may help.")
    report.table(table, formats={"Inside the 80% interval": ".0%"})
    figure = Figure([Scatter(x=LEADS, y=error, name=name) for name, error in errors.items()])
    report.figure(figure.update_layout(xaxis_title="Hours ahead", yaxis_title="Mean absolute error (°C)"))
