"""A station's charts: its temperatures with the forecast, and its grip. Each pavement sensor has its own line."""

from collections.abc import Iterable
from datetime import datetime, timedelta, timezone
from html import escape
from itertools import cycle, pairwise
from statistics import median
from typing import Any, NamedTuple

from roadwatch.console.display import Display, surface_state
from roadwatch.console.plan.wording import mechanism_text
from roadwatch.console.views.station import EARLIER_H, Observation, StationDetail
from roadwatch.console.web.charts import Figure, band, line, rule
from roadwatch.telemetry.events import MINIMUM_HOURS, Forecast, moment
from roadwatch.telemetry.units import DAY_S

_SENSOR_COLOURS = ("--accent", "--text", "--unknown", "--critical", "--muted")
_GAP = timedelta(minutes=90)
_QUARTER_S = 900  # every zone's offset, and every change of it, falls on a quarter of an hour


class _Sensor(NamedTuple):
    suffix: str  # for a line's name
    colour: str
    readings: list[Observation]


class _TimeAxis:
    """Plotly knows no time zones, and local times would double back or leave a hole when the clocks change.

    So points are placed by the zone's present offset. Across a change, the ticks and the tooltip get true local times.
    """

    def __init__(self, display: Display, ahead_s: float, back_s: float = DAY_S) -> None:
        self._display, self._start, self._end = display, display.now - back_s, display.now + ahead_s
        self._offset = timezone(display.local(display.now).utcoffset() or timedelta())
        self._placed: dict[str, datetime] = {}

    def place(self, times: Iterable[datetime]) -> list[str]:
        pairs = [(f"{time.astimezone(self._offset):%Y-%m-%d %H:%M}", time) for time in times]
        self._placed.update(pairs)
        return [x for x, _ in pairs]

    def figure(self, lines: list[Figure], yaxis: Figure, shapes: list[Figure]) -> Figure | None:
        if not (lines := [each for each in lines if each["x"]]):
            return None
        display, points = self._display, dict(sorted(self._placed.items()))
        limits = self.place([moment(self._start), moment(self._end)])
        xaxis: Figure = {"range": limits, "tickformat": "%H:%M<br>%a", "hoverformat": "%a %H:%M"}
        if display.local(self._start).utcoffset() != display.local(self._end).utcoffset():
            quarters = range(int(self._start // _QUARTER_S) + 1, int(self._end // _QUARTER_S) + 1)
            local = (display.local(quarter * _QUARTER_S) for quarter in quarters)
            ticks = [time for time in local if time.hour % 12 == 0 and time.minute == 0]
            xaxis |= {"tickvals": self.place(ticks), "ticktext": [f"{time:%H:%M<br>%a %Z}" for time in ticks]}
            xaxis["hoverformat"] += f" {display.local(display.now):%Z}"  # for a point that lies beside the pointer
            xaxis["unifiedhovertitle"] = {"text": " "}
            labels = [display.clock(time, "%a %H:%M") for time in points.values()]
            level = next(y for y in lines[0]["y"] if y is not None)
            tooltip = {"text": labels, "hovertemplate": "<b>%{text}</b><extra></extra>", "showlegend": False}
            lines = [line("", list(points), [level] * len(points), "--card", width=0) | tooltip, *lines]
        return {"data": lines, "layout": {"xaxis": xaxis, "yaxis": yaxis, "shapes": shapes}}


def _sensors(readings: list[Observation]) -> list[_Sensor]:
    names = sorted({reading.sensor or "" for reading in readings})
    return [
        _Sensor(
            f", {escape(name, quote=False)}" if name else "", colour, [r for r in readings if (r.sensor or "") == name]
        )
        for name, colour in zip(names, cycle(_SENSOR_COLOURS))
    ]


def _measured(readings: list[Observation], field: str) -> list[tuple[datetime, Observation | None]]:
    """The readings that have the field, with None in each gap, so that the line is not drawn across it."""
    found = {reading.time: reading for reading in readings if getattr(reading, field) is not None}
    steps = [later - earlier for earlier, later in pairwise(found)]
    usual_s = median(step.total_seconds() for step in steps) if len(steps) > 2 else 0
    longest = max(_GAP, timedelta(seconds=1.5 * usual_s))
    points: list[tuple[datetime, Observation | None]] = []
    for time, reading in found.items():
        if points and time - points[-1][0] > longest:
            points.append((points[-1][0], None))
        points.append((time, reading))
    return points


def _hours_of(forecast: Forecast) -> list[datetime]:
    return [forecast.issued + timedelta(hours=lead + 1) for lead in range(len(forecast.surface_temp))]


def temperature_chart(detail: StationDetail, display: Display) -> Figure | None:
    axis = _TimeAxis(display, DAY_S)

    def degrees(values: Iterable[float | None]) -> list[float | None]:
        return [None if value is None else round(display.degrees(value), 1) for value in values]

    def measured(name: str, readings: list[Observation], field: str, *style: Any) -> Figure:
        points = _measured(readings, field)
        values = degrees(getattr(reading, field) if reading else None for _, reading in points)
        drawn = line(name, axis.place(time for time, _ in points), values, *style)
        states = [reading and reading.surface_state for _, reading in points]
        if field == "surface_temp" and any(states):
            drawn["text"] = [escape(surface_state(state)) if state else "" for state in states]
        return drawn

    lines = []
    for suffix, colour, readings in _sensors(detail.readings):
        lines.append(measured(f"Road{suffix}", readings, "surface_temp", colour, "solid", 3))
        lines.append(measured(f"Freezing point{suffix}", readings, "freezing_point", colour, "dashdot", 1))
    earlier = detail.forecast_6h_earlier
    lines += [
        measured("Air", detail.readings, "air_temp", "--warning", "solid", 1.5),
        measured("Dew point", detail.readings, "dew_point", "--clear", "dot", 2),
        line(f"Said {EARLIER_H} h before", axis.place(t for t, _ in earlier), degrees(v for _, v in earlier), "--muted")
        | {"mode": "markers", "marker": {"color": "--muted", "symbol": "circle-open", "size": 5}},
    ]
    if forecast := detail.forecast:
        ahead = axis.place(_hours_of(forecast))
        lines += band("80% band", ahead, degrees(forecast.low), degrees(forecast.high))
        lines.append(line("Road forecast", ahead, degrees(forecast.surface_temp), "--accent", "dash", 3))
        if night := forecast.night:
            # Its time is not forecast, so it is drawn where the curve is lowest.
            at = ahead[forecast.surface_temp.index(min(forecast.surface_temp[:MINIMUM_HOURS]))]
            above, below = (display.error_size(abs(end - night.surface_temp)) for end in (night.high, night.low))
            interval = {"array": [round(above, 1)], "arrayminus": [round(below, 1)], "color": "--text"}
            marker = {"mode": "markers", "marker": {"color": "--text", "size": 8}, "error_y": interval}
            lines.append(line("Minimum", [at], degrees([night.surface_temp]), "--text") | marker)
    shapes = [rule("y", display.degrees(0), "freezing"), rule("x", axis.place([moment(display.now)])[0], "now")]
    return axis.figure(lines, {"ticksuffix": f" {display.temperature_unit}", "zeroline": False}, shapes)


def ice_chart(detail: StationDetail, display: Display) -> Figure | None:
    """The chances by each hour, over what the weather forecast has falling in that hour."""
    forecast, axis = detail.forecast, _TimeAxis(display, DAY_S, back_s=0)
    if forecast is None or not forecast.p_ice:
        return None
    ahead = axis.place(_hours_of(forecast))
    ice, freeze = ([round(100 * chance) for chance in chances] for chances in (forecast.p_ice, forecast.p_freeze))
    lines = [
        line("Ice, if untreated", ahead, ice, "--critical") | {"text": list(map(mechanism_text, forecast.mechanism))},
        line("Freezing, wet or dry", ahead, freeze, "--accent", "dot", 2),
    ]
    falls = (("Rain (mm)", forecast.rain_mm, "--accent"), ("Snow (mm)", forecast.snow_mm, "--unknown"))
    bars = [
        {"name": name, "type": "bar", "x": ahead, "y": [round(b - a, 1) for a, b in pairwise([0, *summed])]}
        | {"yaxis": "y2", "opacity": 0.35, "marker": {"color": colour}}
        for name, summed, colour in falls
        if any(summed)
    ]
    figure = axis.figure(lines + bars, {"ticksuffix": "%", "range": [0, 103]}, [])
    if figure and bars:
        beside = {"overlaying": "y", "side": "right", "tickmode": "auto", "showgrid": False}
        figure["layout"]["yaxis2"] = beside | {"ticksuffix": " mm"}
    return figure


def grip_chart(detail: StationDetail, display: Display) -> Figure | None:
    axis, lines = _TimeAxis(display, 0), []
    for suffix, colour, readings in _sensors(detail.readings):
        points = _measured(readings, "grip")
        values = [reading.grip if reading else None for _, reading in points]
        lines.append(line(f"Grip{suffix}", axis.place(time for time, _ in points), values, colour))
    return axis.figure(lines, {"rangemode": "tozero", "hoverformat": ".2f"}, [])
