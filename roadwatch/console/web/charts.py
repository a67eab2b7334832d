"""Charts, as the JSON that plotly's script draws. Colours are names that the page's style sheet defines.

Plotly reads markup in its labels, so any text from a device or a user is escaped.
"""

from typing import Any

import msgspec

from roadwatch.console.display import Display
from roadwatch.console.views.fleet import TrendPoint
from roadwatch.models.driving.kinds import Trace
from roadwatch.telemetry.events import Alert

Figure = dict[str, Any]


def line(name: str, x: list[Any], y: list[Any], colour: str, dash: str = "solid", width: float = 2.5) -> Figure:
    return {"name": name, "x": x, "y": y, "mode": "lines", "line": {"color": colour, "dash": dash, "width": width}}


def band(name: str, x: list[Any], low: list[Any], high: list[Any]) -> list[Figure]:
    top = line(f"{name}, top", x, high, "--band", width=0) | {"showlegend": False}
    return [top, line(name, x, low, "--band", width=0) | {"fill": "tonexty", "fillcolor": "--band"}]


def rule(axis: str, at: Any, label: str) -> Figure:
    """A labelled line right across the chart, at a value on one axis."""
    across = "y" if axis == "x" else "x"
    position = {"textangle": 0, "xanchor": "left", "yanchor": "top"} if axis == "x" else {"yanchor": "bottom"}
    return {
        "type": "line",
        f"{axis}0": at,
        f"{axis}1": at,
        f"{across}0": 0,
        f"{across}1": 1,
        f"{across}ref": "paper",
        "line": {"color": "--muted", "width": 1.5},
        "label": {"text": f" {label}", "textposition": "end", **position},
    }


def trend_chart(trend: list[TrendPoint]) -> Figure | None:
    scored = [(p.first_day, s.value, s.low, s.high) for p in trend if (s := p.score).value is not None]
    if len(scored) < 2:
        return None
    days = [day.isoformat() for day, *_ in scored]
    value, low, high = ([point[column] for point in scored] for column in (1, 2, 3))
    lines = band("Likely range (80%)", days, low, high)
    lines.append(line("Score", days, value, "--accent") | {"mode": "lines+markers"})
    ticks = {"tickvals": days[:: len(days) // 7 + 1], "tickformat": "%-d %b"}
    return {"data": lines, "layout": {"xaxis": ticks, "yaxis": {"range": [0, 104]}}}


def trace_chart(alert: Alert, display: Display) -> Figure | None:
    """The seconds around a driving event."""
    try:
        trace = msgspec.convert(alert.evidence.get("trace", {}), Trace)
    except msgspec.ValidationError:  # a device may send any evidence
        return None
    seconds = trace.get("t", [])
    speeds = [speed and round(display.in_speed_unit(speed), 1) for speed in trace.get("speed", [])]
    forces = [
        line("Forward (g)", seconds, trace.get("forward", []), "--critical", "dash", 2),
        line("Sideways (g)", seconds, trace.get("left", []), "--clear", "dot", 2),
        line("Any direction (g)", seconds, trace.get("horizontal", []), "--warning", "dashdot", 2),
    ]
    lines = [line("Speed", seconds, speeds, "--accent"), *(force | {"yaxis": "y2"} for force in forces)]
    lines = [each | {"connectgaps": True} for each in lines if any(value is not None for value in each["y"])]
    # At least half a g either way, so that a gentle force does not fill the chart.
    reach = 1.1 * max(0.5, *(abs(g) for force in forces for g in force["y"] if g is not None), 0)
    layout = {
        "xaxis": {"ticksuffix": " s", "zeroline": False},
        "yaxis": {"ticksuffix": f" {display.speed_unit}", "rangemode": "tozero", "zeroline": False},
        "yaxis2": {"ticksuffix": " g", "overlaying": "y", "side": "right", "showgrid": False, "zeroline": False}
        | {"tickmode": "auto", "nticks": 6, "range": [-reach, reach]},
        "shapes": [rule("x", 0, "start")],
    }
    return {"data": lines, "layout": layout} if seconds and lines else None
