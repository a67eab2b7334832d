"""Readings and records as InfluxDB's line protocol.

Times are whole microseconds, written as nanoseconds: versions 1 and 2 share no name for microseconds.
"""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roadwatch.store.decimals import as_decimals
from roadwatch.store.series.base import Stored
from roadwatch.telemetry.events import Alert, Forecast
from roadwatch.telemetry.readings import Column, Mask, Readings, is_present
from roadwatch.telemetry.units import HOUR_S

# Format 1. A change that old points could not share would take new measurement names.
READINGS, ADAS, FORECASTS, ALERTS, TRIPS = "readings", "adas", "forecasts", "alerts", "trips"


def tag(text: str) -> str:
    """Percent-encoded, since line protocol cannot escape every character in a tag."""
    return quote(text, safe="")


def _string(text: str) -> str:
    one_line = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", " ")
    return f'"{one_line}"'


def _formatted(column: Column, formatter: Any) -> Any:
    """Each distinct text is formatted once. Missing ones are null."""
    encoded = pa.array(column, pa.string()).dictionary_encode()
    return pa.array([formatter(text) for text in encoded.dictionary.to_pylist()], pa.string()).take(encoded.indices)


def _numerals(column: Column, present: Mask) -> Any:
    if (decimals := as_decimals(column)) is None:
        return pa.array(column, mask=~present).cast(pa.string())
    whole = pa.array(decimals.whole.astype(np.int64), mask=decimals.missing)
    return (whole.view(pa.decimal64(18, decimals.places)) if decimals.places else whole).cast(pa.string())


def _field_parts(columns: dict[str, Column], rows: int) -> list[Any]:
    """What to join for each row's `name=value,name=value`."""
    parts: list[Any] = []
    has_field = np.zeros(rows, dtype=bool)
    for name, column in columns.items():
        present = is_present(column)
        values = _formatted(column, _string) if column.dtype == object else _numerals(column, present)
        if present.all() and (has_field.all() or not has_field.any()):
            label = pa.scalar(f",{name}=" if has_field.any() else f"{name}=")
        else:
            label = pa.array([f"{name}=", f",{name}="]).take(pa.array(has_field.astype(np.int8), mask=~present))
        parts += [label, values]
        has_field |= present
    if not has_field.all():  # InfluxDB takes no point without a field
        parts.append(pa.array(["empty=true"]).take(pa.array(np.zeros(rows, np.int8), mask=has_field)))
    return parts


def reading_lines(group: str, readings: Readings) -> bytes:
    if not len(readings):
        return b""
    columns = {name: column for name, column in readings.columns.items() if is_present(column).any()}
    start = pa.scalar(READINGS)
    if "adas_alert" in columns:
        start = _formatted(columns.pop("adas_alert"), lambda text: f"{ADAS},adas_alert={tag(text)}").fill_null(READINGS)
    tags = [start, ",device=", pa.array(readings.device, pa.string())]
    if "driver" in columns:
        tags.append(_formatted(columns.pop("driver"), lambda text: f",driver={tag(text)}"))
    tags.append(f",group={group}")
    if "sensor" in columns:
        tags.append(_formatted(columns.pop("sensor"), lambda text: f",sensor={tag(text)}"))
    times = pa.array(np.rint(readings.time * 1e6).astype(np.int64)).cast(pa.string())
    parts = [*tags, " ", *_field_parts(columns, len(readings)), " ", times, "000\n"]
    lines = pc.binary_join_element_wise(*parts, "", null_handling="skip")
    _, offsets, text = lines.buffers()
    return bytes(text[: int(np.frombuffer(offsets, np.int32)[len(lines)])])


def _line(measurement: str, tags: dict[str, str | None], fields: dict[str, Any], time: float) -> str:
    def literal(value: Any) -> str:
        return _string(value) if isinstance(value, str) else str(value).lower()

    formatted_tags = "".join(f",{name}={tag(text)}" for name, text in sorted(tags.items()) if text)
    formatted_fields = ",".join(f"{name}={literal(v)}" for name, v in fields.items() if v is not None and v == v)
    return f"{measurement}{formatted_tags} {formatted_fields} {round(time * 1e6)}000\n"


def record_lines(record: Stored) -> Iterator[str]:
    """The field `record` holds the whole as JSON. The other fields repeat parts of it, for dashboards."""
    whole = msgspec.json.encode(record).decode()
    if isinstance(record, Forecast):
        issued = round(record.issued.timestamp() * 1e6)
        leads = zip(record.surface_temp, record.low, record.high, record.p_freeze, strict=True)
        for lead, (value, low, high, p_freeze) in enumerate(leads, start=1):
            p_ice = f",p_ice={record.p_ice[lead - 1]}" if record.p_ice else ""  # the first release's have none
            yield (
                f"{FORECASTS},device={record.station},group={record.group},lead_h={lead} "
                f"surface_temp={value},low={low},high={high},p_freeze={p_freeze}{p_ice}"
                f"{f',record={_string(whole)}' if lead == 1 else ''} {issued + lead * HOUR_S * 1_000_000}000\n"
            )
        return
    tags = {"group": record.group, "device": record.device, "driver": record.driver}
    if isinstance(record, Alert):
        shown = ("id", "severity", "revision", "message", "lat", "lon", "late")
        measurement, tags = ALERTS, tags | {"kind": record.kind, "detail": record.detail}
    else:
        measurement, shown = TRIPS, ("id", "revision", "distance_km", "driving_s", "max_speed")  # type: ignore[assignment]
    fields = {name: getattr(record, name) for name in shown}
    yield _line(measurement, tags, fields | {"record": whole}, record.start.timestamp())
