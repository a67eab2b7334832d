"""Engine data by OBD-II service 01 (SAE J1979) over CAN (ISO 15765-4)."""

import itertools
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import can

from roadwatch.edge.sources.source import Chunk, Source, SourceContext
from roadwatch.readers.column_maps import Map
from roadwatch.readers.convert import convert_rows
from roadwatch.telemetry.errors import InputError

_OWN_NAMES = Map()
_SPEED, _RPM, _THROTTLE, _COOLANT, _FUEL = 0x0D, 0x0C, 0x11, 0x05, 0x2F
# field, bytes, scale, offset
_PIDS = {
    _SPEED: ("wheel_speed", 1, 1, 0),
    _RPM: ("rpm", 2, 1 / 4, 0),
    _THROTTLE: ("throttle", 1, 100 / 255, 0),
    _COOLANT: ("coolant_temp", 1, 1, -40),
    _FUEL: ("fuel_level", 1, 100 / 255, 0),
}
_ROUND = (_SPEED, _RPM, _THROTTLE, _COOLANT, _SPEED, _RPM, _THROTTLE, _FUEL)
_REQUEST_IDS = {"11-bit": 0x7DF, "29-bit": 0x18DB33F1}
_REPLY_FILTERS: can.typechecking.CanFilters = [
    {"can_id": 0x7E8, "can_mask": 0x7F8, "extended": False},
    {"can_id": 0x18DAF100, "can_mask": 0x1FFFFF00, "extended": True},
]
_REQUEST_EVERY_S = 0.125
# Requests keep a parked car's bus awake, which drains its battery: ask rarely while nothing answers.
_QUIET_AFTER_S, _QUIET_REQUEST_EVERY_S = 5, 30
_EARLIEST_EPOCH = 1e9  # some adapters stamp frames with their uptime
_JUST_NOW_S = 5.0


def decode(frame: bytes) -> dict[str, float]:
    """The fields in a single-frame reply, which may hold several."""
    if len(frame) < 4 or frame[0] > 7 or frame[1] != 0x41:
        return {}
    fields, rest = {}, frame[2 : frame[0] + 1]
    while rest and rest[0] in _PIDS:
        name, size, scale, offset = _PIDS[rest[0]]
        if len(rest) > size:
            fields[name] = round(int.from_bytes(rest[1 : size + 1]) * scale + offset, 2)
        rest = rest[size + 1 :]
    return fields


class Obd(Source):
    dated_here = True

    def __init__(self, name: str, context: SourceContext) -> None:
        self.name, self._device, self._context = name, context.require_device(name), context
        self._interface, _, self._channel = name.removeprefix("can:").partition(":")
        if self._interface not in can.VALID_INTERFACES or not self._channel:
            raise InputError(f"{name}: write it as can:INTERFACE:CHANNEL, such as can:socketcan:can0")
        self._requests = itertools.cycle(_ROUND)

    def read(self, position: Any, stop: threading.Event) -> Iterator[Chunk]:
        bitrate = self._context.settings.can_bitrate
        try:
            with can.Bus(self._channel, self._interface, bitrate=bitrate, can_filters=_REPLY_FILTERS) as bus:
                yield from self._listen(bus, stop)
        except can.CanError as error:
            raise OSError(str(error)) from error

    def _listen(self, bus: can.BusABC, stop: threading.Event) -> Iterator[Chunk]:
        answered, asked = time.monotonic(), -float("inf")
        while not stop.is_set():
            now = time.monotonic()
            if now - asked >= (_REQUEST_EVERY_S if now - answered < _QUIET_AFTER_S else _QUIET_REQUEST_EVERY_S):
                asked = now
                self._request(bus)
            rows = []
            while (left := now + _REQUEST_EVERY_S - time.monotonic()) > 0:
                message = bus.recv(left)
                if message is not None and not message.is_error_frame and (fields := decode(bytes(message.data))):
                    rows.append({"time": round(self._time_of(message), 3), **fields})
            if rows:
                answered = time.monotonic()
                yield Chunk(convert_rows(rows, _OWN_NAMES, self._device)[0])

    def _time_of(self, frame: can.Message) -> float:
        if abs(age := time.time() - frame.timestamp) < _JUST_NOW_S:  # the system clock stamped it
            return self._context.clock.now() - age
        return frame.timestamp if frame.timestamp > _EARLIEST_EPOCH else self._context.clock.now()

    def _request(self, bus: can.BusABC) -> None:
        if (identifier := _REQUEST_IDS.get(self._context.settings.obd_requests)) is not None:
            data = [2, 0x01, next(self._requests), *[0x55] * 5]
            with suppress(can.CanOperationError):  # nothing takes frames off the bus while the ignition is off
                bus.send(can.Message(arbitration_id=identifier, is_extended_id=identifier > 0x7FF, data=data), 0.1)
