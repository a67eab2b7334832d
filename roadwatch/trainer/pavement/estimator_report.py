"""The part of the training report that scores the surface estimator."""

import pandas as pd

from roadwatch.models.pavement.estimator import AIR, SurfaceEstimator
from roadwatch.telemetry.events import Score, moment
from roadwatch.trainer.pavement.report import label
from roadwatch.trainer.report import Report

HEADING = "The surface now, with no surface sensor"
_FORMATS = {"MSE (°C²)": ".2f", "MAE (°C)": ".2f", "Mean error (°C)": "+.2f", "Station hours": ","}


def describe_estimator(
    report: Report,
    tried: pd.DataFrame,
    scores: list[Score],
    estimator: SurfaceEstimator,
    key: list[str],
    held_out: bool,
) -> None:
    """`tried` is the trial's table of errors and widths. `held_out` says that it tested places apart from its own."""
    places = (
        "The stations were split in two, and each half is scored by models that learned from the other."
        if held_out
        else "There are too few stations to hold some out, so expect larger errors at a new site."
    )
    report.heading(HEADING).text(
        "This model stands in for a surface sensor that is missing or has failed. It is no forecast, and never sees "
        "the station's own surface. Each model below learned from the hours before "
        f"{moment(tried['time'].min()):%Y-%m-%d %H:%M} UTC and is scored on those from then on. {places} The model in "
        "use is built in the same way, from all stations and hours."
    )
    names = {
        "estimate": "The estimate, with the neighbours",
        "plain": "The neighbours' surfaces, weighted by distance",
        "weather": f"With no neighbours: GBDT on the sun and those hours' key factors ({', '.join(map(label, key))})",
        "naive": "The air temperature" if AIR in key else "The earlier mean",
    }
    errors = tried.drop(columns=["time", "estimate_width", "weather_width"]).dropna(axis=1, how="all")
    columns = ((errors**2).mean(), errors.abs().mean(), errors.mean(), errors.count())
    table = pd.DataFrame(dict(zip(_FORMATS, columns, strict=True))).rename(index=names)
    report.table(table.reset_index(names="Model"), _FORMATS)
    intervals = (
        ("estimate", "With the neighbours", estimator.widening.neighbours),
        ("weather", "With no neighbours", estimator.widening.weather),
    )
    for name, situation, widening in intervals:
        if name in errors:
            inside = (tried[name].abs() <= tried[f"{name}_width"]).sum() / tried[name].count()
            widened = f" The model in use widens it by {widening - 1:.0%}." if widening >= 1.005 else ""
            report.text(f"{situation}, the 80% interval held {inside:.0%} of these surfaces.{widened}")
    for score in scores:
        if score.value >= 0.95 * score.baseline:
            report.warning(f"On these hours the model is little or no better than taking {score.baseline_name}.")
    if key and estimator.weather_trees is None:
        report.text("The trees on the station's own weather did not help, so the model in use has none.")
