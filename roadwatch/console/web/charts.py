"""Charts, as the JSON that plotly's script draws. Colours are names that the page's style sheet defines.

Plotly reads markup in its labels, so no text from a device or a user goes into one.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

import msgspec

from roadwatch.console.display import Display
from roadwatch.console.views.fleet import TrendPoint
from roadwatch.console.views.station import EARLIER_H, StationDetail
from roadwatch.models.driving.kinds import Trace
from roadwatch.telemetry.events import Alert
from roadwatch.telemetry.units import DAY_S

Figure = dict[str, Any]


def _line(name: str, x: list[Any], y: list[Any], colour: str, dash: str = "solid", width: float = 2.5) -> Figure:
    return {"name": name, "x": x, "y": y, "mode": "lines", "line": {"color": colour, "dash": dash, "width": width}}


def _band(name: str, x: list[Any], low: list[Any], high: list[Any]) -> list[Figure]:
    top = _line(f"{name}, top", x, high, "--band", width=0) | {"showlegend": False}
    return [top, _line(name, x, low, "--band", width=0) | {"fill": "tonexty", "fillcolor": "--band"}]


def _rule(axis: str, at: Any, label: str) -> Figure:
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


def station_chart(detail: StationDetail, display: Display) -> Figure | None:
    def times(values: Iterable[datetime | float]) -> list[str]:
        return [f"{display.local(time):%Y-%m-%d %H:%M}" for time in values]

    def degrees(values: Iterable[float | None]) -> list[float | None]:
        return [None if value is None else round(display.degrees(value), 1) for value in values]

    def measured(name: str, field: str, *style: Any) -> Figure:
        """Broken where readings are missing, rather than drawn across the gap."""
        points: list[tuple[datetime, float | None]] = []
        for reading in detail.readings:
            if (value := getattr(reading, field)) is not None:
                if points and reading.time - points[-1][0] > timedelta(minutes=90):
                    points.append((points[-1][0], None))
                points.append((reading.time, value))
        return _line(name, times(time for time, _ in points), degrees(value for _, value in points), *style)

    earlier = detail.forecast_6h_earlier
    lines = [
        measured("Road", "surface_temp", "--accent", "solid", 3),
        measured("Air", "air_temp", "--warning", "solid", 1.5),
        measured("Dew point", "dew_point", "--clear", "dot", 2),
        _line(f"Said {EARLIER_H} h before", times(t for t, _ in earlier), degrees(v for _, v in earlier), "--muted")
        | {"mode": "markers", "marker": {"color": "--muted", "symbol": "circle-open", "size": 5}},
    ]
    if forecast := detail.forecast:
        ahead = times(forecast.issued + timedelta(hours=lead + 1) for lead in range(len(forecast.surface_temp)))
        lines += _band("80% band", ahead, degrees(forecast.low), degrees(forecast.high))
        lines.append(_line("Road forecast", ahead, degrees(forecast.surface_temp), "--accent", "dash", 3))
    lines = [line for line in lines if line["x"]]
    layout = {
        "xaxis": {
            "range": times([display.now - DAY_S, display.now + DAY_S]),
            "tickformat": "%H:%M<br>%a",
            "hoverformat": "%a %H:%M",
        },
        "yaxis": {"ticksuffix": f" {display.temperature_unit}", "zeroline": False},
        "shapes": [_rule("y", display.degrees(0), "freezing"), _rule("x", times([display.now])[0], "now")],
    }
    return {"data": lines, "layout": layout} if lines else None


def trend_chart(trend: list[TrendPoint]) -> Figure | None:
    scored = [(p.first_day, s.value, s.low, s.high) for p in trend if (s := p.score).value is not None]
    if len(scored) < 2:
        return None
    days = [day.isoformat() for day, *_ in scored]
    value, low, high = ([point[column] for point in scored] for column in (1, 2, 3))
    lines = _band("Likely range (80%)", days, low, high)
    lines.append(_line("Score", days, value, "--accent") | {"mode": "lines+markers"})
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
        _line("Forward (g)", seconds, trace.get("forward", []), "--critical", "dash", 2),
        _line("Sideways (g)", seconds, trace.get("left", []), "--clear", "dot", 2),
        _line("Any direction (g)", seconds, trace.get("horizontal", []), "--warning", "dashdot", 2),
    ]
    lines = [_line("Speed", seconds, speeds, "--accent"), *(line | {"yaxis": "y2"} for line in forces)]
    lines = [line | {"connectgaps": True} for line in lines if any(value is not None for value in line["y"])]
    # At least half a g either way, so that a gentle force does not fill the chart.
    reach = 1.1 * max(0.5, *(abs(g) for line in forces for g in line["y"] if g is not None), 0)
    layout = {
        "xaxis": {"ticksuffix": " s", "zeroline": False},
        "yaxis": {"ticksuffix": f" {display.speed_unit}", "rangemode": "tozero", "zeroline": False},
        "yaxis2": {"ticksuffix": " g", "overlaying": "y", "side": "right", "showgrid": False, "zeroline": False}
        | {"tickmode": "auto", "nticks": 6, "range": [-reach, reach]},
        "shapes": [_rule("x", 0, "start")],
    }
    return {"data": lines, "layout": layout} if seconds and lines else None
