"""What `roadwatch inspect` prints."""

from collections import Counter
from datetime import UTC, datetime

import numpy as np

from roadwatch.readers.cells.parsing import shown
from roadwatch.readers.report import ReadReport
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.readings import Readings, is_present
from roadwatch.telemetry.text import counted, tidy


def summary(readings: Readings, report: ReadReport) -> list[str]:
    """How the recording was read: enough for a wrong unit, zone or device to stand out."""
    lines = [f"{counted(len(readings), 'reading')} from {counted(report.rows, 'row')}"]
    if len(readings):
        devices = Counter(readings.device.tolist())
        first, last = (f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S}" for time in readings.time[[0, -1]])
        steps = np.diff(np.unique(readings.time[readings.device == devices.most_common(1)[0][0]]))
        pace = f", typically {np.median(steps):.4g} s apart" if len(steps) else ""
        lines.append(
            f"{counted(len(devices), 'device')}: {', '.join(sorted(devices)[:8])}{', ...' * (len(devices) > 8)}"
        )
        lines += [f"From {first} to {last} UTC{pace}", ""]
    rows = [("Field", "Present", "Lowest, median, highest", "Read from")]
    for name in (name for name in FIELDS if name in readings.columns):
        values = readings.columns[name][is_present(readings.columns[name])]
        if not len(values):
            continue
        if FIELDS[name].text:
            spread = ", ".join(shown(text) for text, _ in Counter(values.tolist()).most_common(3))
        else:
            spread = f"{', '.join(f'{value:.6g}' for value in np.percentile(values, [0, 50, 100]))} {FIELDS[name].unit}"
        otherwise = {"lat": "the station list", "lon": "the station list", "sensor": "the road's columns"}
        origin = report.columns.get(name, otherwise.get(name, "other fields"))
        rows.append((name, f"{len(values) / len(readings):.1%}", spread, tidy(origin)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows if len(rows) > 1]
    return [*lines, "", *report.lines()] if report.lines() else lines
