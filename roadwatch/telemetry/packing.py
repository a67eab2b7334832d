"""State as bytes, with nothing pickled: MessagePack, extended to numpy arrays."""

from typing import Any

import msgspec
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

_ARRAY, _TEXTS = 1, 2


def _encode_extra(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray):
        raise NotImplementedError(f"cannot store a {type(value).__name__}")
    if value.dtype == object:
        return msgspec.msgpack.Ext(_TEXTS, msgspec.msgpack.encode(value.tolist()))
    return msgspec.msgpack.Ext(
        _ARRAY, msgspec.msgpack.encode((dtype_to_descr(value.dtype), value.shape, value.tobytes()))
    )


def _decode_extra(code: int, data: memoryview) -> Any:
    if code == _TEXTS:
        return np.array(msgspec.msgpack.decode(data), dtype=object)
    description, shape, buffer = msgspec.msgpack.decode(data, type=tuple[Any, list[int], bytearray])
    if isinstance(description, list):
        description = [tuple(member) for member in description]
    return np.frombuffer(buffer, descr_to_dtype(description)).reshape(shape)


def pack(state: Any) -> bytes:
    """Dicts, lists, numbers, text, datetimes, structs and arrays (structured ones too)."""
    return msgspec.msgpack.encode(state, enc_hook=_encode_extra)


def unpack(data: bytes) -> Any:
    """Structs come back as dicts (see `msgspec.convert`), and tuples and sets as lists."""
    return msgspec.msgpack.decode(data, ext_hook=_decode_extra)
