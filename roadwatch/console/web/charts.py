"""Charts, as the JSON that plotly's script draws. Colours are names that the page's style sheet defines.

Plotly reads markup in its labels, so any text from a device or a user is escaped.
"""

from typing import Any

from roadwatch.console.views.fleet import TrendPoint

Figure = dict[str, Any]


def line(name: str, x: list[Any], y: list[Any], colour: str, dash: str = "solid", width: float = 2.5) -> Figure:
    return {"name": name, "x": x, "y": y, "mode": "lines", "line": {"color": colour, "dash": dash, "width": width}}


def band(name: str, x: list[Any], low: list[Any], high: list[Any]) -> list[Figure]:
    top = line(f"{name}, top", x, high, "--band", width=0) | {"showlegend": False}
    return [top, line(name, x, low, "--band", width=0) | {"fill": "tonexty", "fillcolor": "--band"}]


def rule(axis: str, at: Any, label: str, anchor: str = "left") -> Figure:
    """A labelled line right across the chart, at a value on one axis. `anchor` is the label's side that touches it."""
    across = "y" if axis == "x" else "x"
    position = {"textangle": 0, "xanchor": anchor, "yanchor": "top"} if axis == "x" else {"yanchor": "bottom"}
    return {
        "type": "line",
        f"{axis}0": at,
        f"{axis}1": at,
        f"{across}0": 0,
        f"{across}1": 1,
        f"{across}ref": "paper",
        "line": {"color": "--muted", "width": 1.5},
        "label": {"text": f" {label} ", "textposition": "end", **position},
    }


def trend_chart(trend: list[TrendPoint]) -> Figure | None:
    scored = [(p.first_day, s.value, s.low, s.high) for p in trend if (s := p.score).value is not None]
    if len(scored) < 2:
        return None
    days = [day.isoformat() for day, *_ in scored]
    value, low, high = ([point[column] for point in scored] for column in (1, 2, 3))
    lines = band("Likely range (80%)", days, low, high)
    lines.append(line("Score", days, value, "--accent") | {"mode": "lines+markers"})
    if partial := [point for point in trend if point.score.status == "partly measured"]:
        first_days, values = [p.first_day.isoformat() for p in partial], [p.score.value for p in partial]
        rings = {"mode": "markers", "marker": {"size": 13, "symbol": "circle-open", "color": "--unknown"}}
        lines.append(line("Partly measured", first_days, values, "--unknown") | rings)
    ticks = {"tickvals": days[:: len(days) // 7 + 1], "tickformat": "%-d %b"}
    return {"data": lines, "layout": {"xaxis": ticks, "yaxis": {"range": [0, 104]}}}
