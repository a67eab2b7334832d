"""The chart of a vehicle's alert: the seconds around a manoeuvre, or the whole of a long episode."""

from typing import NamedTuple

import msgspec
import numpy as np

from roadwatch.console.core import Group
from roadwatch.console.display import Display, title
from roadwatch.console.views.episodes import MARGIN_S, episode_span, is_episode, speed_from_positions
from roadwatch.console.web.charts import Figure, line, rule
from roadwatch.models.driving.kinds import Trace
from roadwatch.models.driving.settings import parse_condition
from roadwatch.telemetry.events import Alert
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.readings import Floats, Readings

_STRETCHES = 200  # a long line keeps the lowest and the highest point of each
_MINUTES_FROM_S = 300
_SHORTEST_GAP_S = 10


class _Curve(NamedTuple):
    name: str
    seconds: Floats  # from the alert's start
    values: Floats


def event_chart(alert: Alert, readings: Readings, group: Group) -> Figure | None:
    """`readings` are the vehicle's, and may be none."""
    try:
        trace = msgspec.convert(alert.evidence.get("trace", {}), Trace)
    except msgspec.ValidationError:  # a device may send any evidence
        trace = Trace()
    return _episode_chart(alert, trace, readings, group) if is_episode(alert) else _trace_chart(trace, Display(group))


def _speed_axis(display: Display) -> Figure:
    return {"ticksuffix": f" {display.speed_unit}", "rangemode": "tozero", "zeroline": False}


def _second_axis(unit: str) -> Figure:
    beside = {"overlaying": "y", "side": "right", "showgrid": False, "zeroline": False}
    return beside | {"ticksuffix": f" {unit}", "tickmode": "auto", "nticks": 6}


def _trace_chart(trace: Trace, display: Display) -> Figure | None:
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
        "yaxis": _speed_axis(display),
        "yaxis2": _second_axis("g") | {"range": [-reach, reach]},
        "shapes": [rule("x", 0, "start")],
    }
    return {"data": lines, "layout": layout} if seconds and lines else None


def _episode_chart(alert: Alert, trace: Trace, readings: Readings, group: Group) -> Figure | None:
    display, (start, end) = Display(group), episode_span(alert, group.now)
    lasted = end - start
    margin = min(max(lasted / 5, 10), MARGIN_S)
    readings = readings[slice(*readings.time.searchsorted([start - margin, end + margin]))]
    per_tick, tick_unit = (60, "min") if lasted >= _MINUTES_FROM_S else (1, "s")

    def drawn(curve: _Curve, colour: str, dash: str = "solid", is_speed: bool = True) -> Figure:
        points = _points(curve)
        x = [round(seconds / per_tick, 3) for seconds, _ in points]
        y = [value and round(display.in_speed_unit(value) if is_speed else value, 1) for _, value in points]
        return line(curve.name, x, y, colour, dash) | {"mode": "lines" if len(x) > 20 else "lines+markers"}

    speeds = _speeds(alert, readings, start)
    # An agent's alert can arrive long before its readings do.
    if len((traced := _traced_speed(trace)).seconds) and not _covers(speeds, traced.seconds[-1], lasted):
        speeds = [traced]
    lines = [drawn(curve, colour) for curve, colour in zip(speeds, ("--accent", "--clear", "--warning"), strict=False)]
    layout: Figure = {
        "xaxis": {"ticksuffix": f" {tick_unit}", "zeroline": False},
        "yaxis": _speed_axis(display),
        "shapes": [
            rule("x", 0, "start"),
            *([rule("x", lasted / per_tick, "end", "right")] if alert.end and lasted else []),
        ],
    }
    if gauge := _gauge(alert, readings, group):
        curve = _curve(title(gauge), readings.time - start, readings.column(gauge))
        lines.append(drawn(curve, "--critical", "dash", is_speed=False) | {"yaxis": "y2"})
        layout["yaxis2"] = _second_axis(FIELDS[gauge].unit) | {"rangemode": "tozero"}
    if speeds and (figures := _speeding_figures(alert)):
        peak, limit = figures
        limits = _curve("Road's limit", readings.time - start, readings.column("speed_limit"))
        if len(set(limits.values.tolist())) > 1:
            lines.append(drawn(limits, "--muted", "dot"))
        across = _Curve(f"Limit, {display.speed(limit)}", np.array([-margin, lasted + margin]), np.full(2, limit))
        lines.append(drawn(across, "--critical", "dash") | {"mode": "lines"})
        top = _Curve(f"Peak, {display.speed(peak)}", _peak_time(alert, peak, speeds[0], lasted), np.array([peak]))
        lines.append(drawn(top, "--critical") | {"mode": "markers", "marker": {"size": 11, "symbol": "diamond"}})
    highest = max((y for each in lines if "yaxis" not in each for y in each["y"] if y), default=0)
    layout["yaxis"]["range"] = [0, 1.2 * max(highest, 10)]  # with room for the labels above the lines
    return {"data": lines, "layout": layout} if lines else None


def _curve(name: str, seconds: Floats, values: Floats) -> _Curve:
    known = np.isfinite(seconds + values)
    return _Curve(name, seconds[known], values[known])


def _traced_speed(trace: Trace) -> _Curve:
    pairs = np.array([*zip(trace.get("t", []), trace.get("speed", []), strict=False)], float).reshape(-1, 2)
    return _curve("Speed", *pairs.T)


def _speeds(alert: Alert, readings: Readings, start: float) -> list[_Curve]:
    """Those that bear the alert out, or the positions' if none does. A fault shows all, since they disagree."""
    agreed, is_fault = alert.evidence.get("agreed_by"), alert.kind == "sensor_fault"
    sensors = {"gps_speed": ("Reported speed", "speed"), "wheel_speed": ("Wheel speed", "wheel_speed")}
    curves = [
        _curve(name, readings.time - start, readings.columns[field])
        for sensor, (name, field) in sensors.items()
        if field in readings.columns and (is_fault or not isinstance(agreed, list) or sensor in agreed)
    ]
    if is_fault or not any(len(curve.seconds) for curve in curves):
        times, speeds = speed_from_positions(readings)
        curves.append(_curve("Speed, from the positions", times - start, speeds))
    return [curve for curve in curves if len(curve.seconds)]


def _covers(curves: list[_Curve], traced_until: float, lasted: float) -> bool:
    """Whether the readings show as much of the episode as its trace does."""
    until = min(traced_until, lasted)
    return any(curve.seconds[0] <= _SHORTEST_GAP_S and curve.seconds[-1] >= until - _SHORTEST_GAP_S for curve in curves)


def _gauge(alert: Alert, readings: Readings, group: Group) -> str | None:
    """What the alert's rule watches besides the speed."""
    own_rule = group.settings.driving.rules.get(alert.kind)
    watched = [parse_condition(condition)[0] for condition in own_rule.when] if own_rule else []
    fields = ("rpm" if name == "engine" else name for name in watched if name != "speed")
    return next((name for name in fields if np.isfinite(readings.column(name)).any()), None)


def _speeding_figures(alert: Alert) -> tuple[float, float] | None:
    """The peak and the limit."""
    peak, limit = alert.evidence.get("peak"), alert.evidence.get("threshold")
    if alert.kind == "speeding" and isinstance(peak, int | float) and isinstance(limit, int | float):
        return peak, limit
    return None


def _peak_time(alert: Alert, peak: float, speed: _Curve, lasted: float) -> Floats:
    """An older agent does not say when the peak was, so the nearest speed within the episode stands in."""
    if isinstance(stated := alert.evidence.get("peak_after_s"), int | float):
        return np.array([stated], float)
    is_outside = (speed.seconds < 0) | (speed.seconds > lasted)
    return speed.seconds[np.lexsort((np.abs(speed.values - peak), is_outside))[:1]]


def _points(curve: _Curve) -> list[tuple[float, float | None]]:
    """Few enough to draw, with every extreme, and with a break wherever readings are missing."""
    _, seconds, values = curve
    steps = np.diff(seconds)
    usual_step = np.median(steps) if len(steps) else 0
    breaks = set(np.flatnonzero(steps > max(_SHORTEST_GAP_S, 5 * usual_step)).tolist())
    kept = {0, len(values) - 1, *breaks, *(place + 1 for place in breaks)}
    for stretch in np.array_split(np.arange(len(values)), min(len(values), _STRETCHES)):
        kept |= {int(stretch[values[stretch].argmin()]), int(stretch[values[stretch].argmax()])}
    points: list[tuple[float, float | None]] = []
    for place in sorted(kept):
        points.append((float(seconds[place]), float(values[place])))
        if place in breaks:
            points.append((float(seconds[place]), None))
    return points
