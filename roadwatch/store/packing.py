"""State as bytes, with nothing pickled: MessagePack, extended to numpy arrays."""

from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from pydantic import BaseModel

from roadwatch.store.decimals import as_decimals
from roadwatch.telemetry.readings import Column

_ARRAY, _TEXTS, _RUNS, _DECIMALS = 1, 2, 3, 4
_WORTH_SHRINKING = 500  # rows

_Shape = TypeVar("_Shape")


def _shrunk(column: Column) -> msgspec.msgpack.Ext | None:
    """A column of readings in about a quarter of its bytes, exactly. The journal writes each reading twice."""
    if column.dtype == np.float64 and (decimals := as_decimals(column)):
        largest = max(decimals.whole.max(), -decimals.whole.min())
        if largest < 2**31:
            whole = decimals.whole.astype(np.int16 if largest < 2**15 else np.int32)
            unlike_whole = (decimals.missing, np.signbit(column) & (column == 0))  # NaN and -0.0
            masks = [np.packbits(rows) if rows is not None and rows.any() else None for rows in unlike_whole]
            return msgspec.msgpack.Ext(_DECIMALS, pack((whole, decimals.places, *masks)))
    cells = column if column.dtype == object else column.view(np.int64)
    starts = np.flatnonzero(np.append(True, cells[1:] != cells[:-1]))
    if 4 * len(starts) > len(column):
        return None
    return msgspec.msgpack.Ext(_RUNS, pack((column[starts], np.diff(starts, append=len(column)).astype(np.int32))))


def _encode_extra(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if not isinstance(value, np.ndarray):
        raise NotImplementedError(f"cannot store a {type(value).__name__}")
    is_long_column = value.ndim == 1 and len(value) >= _WORTH_SHRINKING and value.dtype in (np.float64, object)
    if is_long_column and (shrunk := _shrunk(value)):
        return shrunk
    if value.dtype == object:
        return msgspec.msgpack.Ext(_TEXTS, msgspec.msgpack.encode(value.tolist()))
    return msgspec.msgpack.Ext(
        _ARRAY, msgspec.msgpack.encode((dtype_to_descr(value.dtype), value.shape, value.tobytes()))
    )


def _decode_extra(code: int, data: memoryview) -> Any:
    if code == _RUNS:
        return np.repeat(*unpack(data))
    if code == _DECIMALS:
        whole, places, *masks = unpack(data)
        column = whole / 10.0**places
        for rows, value in zip(masks, (np.nan, -0.0), strict=True):
            if rows is not None:
                column[np.unpackbits(rows, count=len(column)).view(bool)] = value
        return column
    if code == _TEXTS:
        return np.array(msgspec.msgpack.decode(data), dtype=object)
    description, shape, buffer = msgspec.msgpack.decode(data, type=tuple[Any, list[int], bytearray])
    if isinstance(description, list):
        description = [tuple(member) for member in description]
    return np.frombuffer(buffer, descr_to_dtype(description)).reshape(shape)


def pack(state: Any) -> bytes:
    """Dicts, lists, numbers, text, datetimes, structs, settings and arrays (structured ones too)."""
    return msgspec.msgpack.encode(state, enc_hook=_encode_extra)


def unpack(data: bytes | memoryview) -> Any:
    """Structs come back as dicts (see `typed`), and tuples and sets as lists."""
    return msgspec.msgpack.decode(data, ext_hook=_decode_extra)


def typed(unpacked: Any, shape: type[_Shape]) -> _Shape:
    """What `unpack` gave, checked and turned into `shape`."""
    return msgspec.convert(unpacked, shape, dec_hook=_as_settings)


def _as_settings(shape: Any, value: Any) -> Any:
    return shape.model_validate(value) if isinstance(value, dict) else value
