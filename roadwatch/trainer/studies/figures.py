"""The studies' plots."""

from textwrap import fill, shorten

import numpy as np
import pandas as pd
from plotly.colors import sample_colorscale
from plotly.graph_objects import Bar, Box, Figure, Scatter

from roadwatch.trainer.report import COLOURS
from roadwatch.trainer.studies.risk_rules import CONFIRMED

_LIFT_COLOURS = [[0, "#f6c177"], [0.4, "#d55e00"], [1, "#4a1100"]]
_DOT: dict[str, object] = {"size": 6, "opacity": 0.65}
_DIAMOND: dict[str, object] = {"size": 9, "symbol": "diamond", "line": {"width": 1, "color": "#1f2937"}}
_PLOTTED_RULES = 2000
_MATRIX_ROWS = 24


def _rows(figure: Figure, count: int, each: int = 24) -> Figure:
    """For a figure with a labelled row for each thing, the first on top."""
    return figure.update_layout(height=130 + each * count, yaxis={"type": "category", "autorange": "reversed"})


def weights(by_factor: "pd.Series[float]") -> Figure:
    figure = Figure(Bar(x=by_factor, y=list(by_factor.index), orientation="h", texttemplate="%{x:.1%}"))
    return _rows(figure, len(by_factor)).update_xaxes(title="Weight", tickformat=".0%")


def sweep(table: pd.DataFrame, kept: int) -> Figure:
    notes = [f"threshold {row.Threshold:.4g}, accuracy {row.Accuracy:.1%}" for row in table.itertuples()]
    figure = Figure(Scatter(x=table["Factors"], y=table["Log loss"], mode="lines+markers", hovertext=notes))
    figure.add_vline(kept, line={"dash": "dot", "color": COLOURS[1]}, annotation_text="kept")
    return figure.update_layout(height=320, xaxis_title="Factors", yaxis_title="Cross-validated log loss")


def rule_scatter(rules: pd.DataFrame) -> Figure:
    figure = Figure()
    confirmed = rules["Verdict"] == CONFIRMED
    for name, part, marker in [("not confirmed", rules[~confirmed], _DOT), (CONFIRMED, rules[confirmed], _DIAMOND)]:
        shown = part.sample(min(len(part), _PLOTTED_RULES), random_state=0).sort_values("Lift")
        figure.add_scatter(
            x=shown["Support"],
            y=shown["Confidence"],
            mode="markers",
            name=name if len(shown) == len(part) else f"{name} ({len(shown):,} of {len(part):,})",
            marker=marker | {"color": shown["Lift"], "coloraxis": "coloraxis"},
            hovertext=[fill(f"{rule.If} ⇒ {rule.Then}, lift {rule.Lift:.2f}", 70) for rule in shown.itertuples()],
        )
    return figure.update_layout(
        height=480,
        showlegend=True,
        coloraxis={"colorscale": _LIFT_COLOURS, "colorbar": {"title": "Lift"}},
        xaxis={"title": "Support", "type": "log", "tickformat": ".2~%", "dtick": "D2", "minorloglabels": "complete"},
        yaxis={"title": "Confidence", "tickformat": ".0%"},
    )


def rule_matrix(rules: pd.DataFrame) -> Figure:
    """Of the confirmed rules, if there are enough to draw."""
    confirmed = rules[rules["Verdict"] == CONFIRMED]
    shown = confirmed if len(confirmed) >= 10 else rules
    cells = shown.groupby(["Leading condition", "Then"]).agg(
        rules=("Lift", "size"), lift=("Lift", "median"), support=("Support", "median")
    )
    cells = cells.reset_index().sort_values(["Then", "lift"], ascending=[True, False])
    leading = cells.groupby("Then").head(_MATRIX_ROWS // cells["Then"].nunique())["Leading condition"]
    cells = cells[cells["Leading condition"].isin(leading)]
    dots = Scatter(
        x=list(cells["Then"]),
        y=list(cells["Leading condition"]),
        mode="markers",
        marker={
            "size": 8 + 18 * np.sqrt(cells["support"] / cells["support"].max()),
            "color": cells["lift"],
            "colorscale": _LIFT_COLOURS,
            "colorbar": {"title": "Median lift"},
            "opacity": 1,
        },
        hovertext=[f"rules: {c.rules}, support {c.support:.1%}, lift {c.lift:.2f}" for c in cells.itertuples()],
    )
    title = "Confirmed rules" if shown is confirmed else "All rules, most of them unconfirmed"
    columns = cells["Then"].nunique()
    figure = _rows(Figure(dots), leading.nunique() + 2, 28)
    return figure.update_xaxes(type="category", side="top", title=title, range=[-0.5, columns - 0.5])


def kept_factors(shares: pd.DataFrame) -> Figure:
    figure = Figure([Bar(x=runs, y=list(shares.index), name=model, orientation="h") for model, runs in shares.items()])
    return _rows(figure, len(shares), 32).update_xaxes(title="Runs that kept it", tickformat=".0%", range=[0, 1])


def profile(shares: pd.DataFrame, classes: list[str]) -> Figure:
    """`shares` has the number of rows, and then a column for each class."""
    labels = [f"{shorten(str(name), 70, placeholder='…')} (n = {rows:,})" for name, rows in shares["Rows"].items()]
    bars = [
        Bar(x=shares.iloc[:, place], y=labels, name=name, orientation="h", texttemplate="%{x:.0%}", textangle=0)
        for place, name in enumerate(classes, start=1)
    ]
    shades = sample_colorscale(["rgb(190,220,240)", "rgb(0,60,110)"], len(classes))  # no colour may read as "safe"
    figure = Figure(bars).update_layout(colorway=shades, barmode="stack", legend_traceorder="normal")
    return _rows(figure, len(shares)).update_xaxes(tickformat=".0%", range=[0, 1])


def run_accuracies(runs: pd.DataFrame, baselines: pd.DataFrame) -> Figure:
    boxes = [
        Box(y=part["Test accuracy"], name=model, boxpoints="all", pointpos=0, showlegend=False)
        for model, part in runs.groupby("Model", sort=False)
    ]
    figure = Figure(boxes)
    for name, accuracy in zip(baselines["Model"], baselines["Accuracy"], strict=True):
        figure.add_hline(accuracy, line={"dash": "dot", "color": COLOURS[-1]}, annotation_text=name)
    return figure.update_layout(height=380, yaxis={"title": "Test accuracy of each run", "tickformat": ".0%"})


def fitness(histories: dict[str, list[list[float]]]) -> Figure:
    figure = Figure()
    for model, runs in histories.items():
        mean = pd.DataFrame(runs).ffill(axis=1).mean()  # a run that has stopped keeps its last value
        figure.add_scatter(x=mean.index + 1, y=mean, name=model, mode="lines")
    return figure.update_layout(height=340, xaxis_title="Generation", yaxis_title="Best fitness, mean of the runs")
