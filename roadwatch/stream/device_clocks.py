"""Devices whose clocks disagree with the server's. Their readings are stored as dated, and an alert names the skew."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from statistics import median_low
from typing import NamedTuple

import numpy as np

from roadwatch.stream.checks import EARLIEST_TIME, MAX_AHEAD_S
from roadwatch.stream.faults import GroupFaults
from roadwatch.stream.inputs import AnalyseOnly, Forget, StoreOnly, Work
from roadwatch.stream.monitor import Arrivals
from roadwatch.telemetry.events import DeviceStatus
from roadwatch.telemetry.text import span
from roadwatch.telemetry.units import DAY_S, HOUR_S

# More than a wrong time zone explains. A trip or a driving alert with such a date would only mislead.
FAR_AHEAD_S = 26 * HOUR_S
MENDED_AFTER_S = 900.0  # without a wrong time, and with a right one
LONGEST_DELAY_S = 2 * HOUR_S  # a reading that is less ahead than before by more than this has a new skew
STEADY_LAG_S, LAG_TOLERANCE_S = 600.0, 60.0
# A station may be late by hours and still be judged. Past this, no road is.
STATION_LATE_AFTER_S, STATION_LAG_TOLERANCE_S = 6 * HOUR_S, 300.0
MOST_ALERTS = 5  # when more devices are wrong at once, the group gets one alert
_MANY = "The clocks of"  # how that alert begins
VOUCHES_FOR_S = 2 * HOUR_S  # how long a right time speaks for the server's clock


@dataclass(slots=True)
class _Skew:
    seconds: float  # positive for a clock that is ahead
    seen_at: float
    is_right_again: bool = False
    rows_ahead: int = 0  # one after the other
    newest: float = 0.0  # the time of the last of those
    is_followed: bool = False  # by the vehicle's detectors
    lag_of: str | None = None  # the kind of device, if it is a steady lag that shows the skew


class _Lag(NamedTuple):
    seconds: float
    since: float
    newest: float  # the reading's time when it was last measured


class ClockFindings(NamedTuple):
    of_device: dict[str, str | None]  # a message for each wrong one, and None for each mended one
    of_many: str | None = None  # in place of those messages, if many are wrong
    of_server: str | None = None  # in place of that, if most senders are


class DeviceClocks:
    def __init__(self, faults: GroupFaults, sender_of: Callable[[str], str], now: float) -> None:
        """The `faults` that were open when the worker last ran stay open while the devices are heard again."""
        self._skews = {device: _Skew(0.0, now) for device in faults.devices_with("clock_skew")}
        of_many = {kind: alert.message for kind, alert in faults.open.items() if alert.message.startswith(_MANY)}
        self._before_start, self._started = (of_many.get("clocks_skewed"), of_many.get("clock_fault")), now
        self._sender_of = sender_of
        self._lags: dict[str, _Lag] = {}
        self._right_at: dict[str, float] = {}
        self._forgotten: list[str] = []

    def reconciled(self, arrivals: Arrivals, now: float) -> Iterator[Work]:
        """Keeps times that are ahead from holding up a device's alerts.

        A station's reading is analysed as the present one. A vehicle's detectors need the true intervals between
        readings, so they run on its own clock, and start afresh when that is set back.
        """
        readings = arrivals.readings
        is_ahead = readings.time > now + MAX_AHEAD_S
        if not (self._skews or is_ahead.any()):
            yield arrivals
            return
        concerned = self._skews.keys() | set(readings.device[is_ahead].tolist())
        of_station = readings.of_stations()
        has_alarm = readings.has_alarm()
        is_withheld = is_ahead & of_station
        set_back_at: dict[str, int] = {}  # by vehicle, the row from which its clock is right
        for row, (device, time) in enumerate(zip(readings.device.tolist(), readings.time.tolist(), strict=True)):
            if is_ahead[row]:
                skew = self._note_ahead(device, time, now)
                # One such reading may be a stray, which must not end the vehicle's trip. But an alarm comes only once.
                skew.is_followed |= bool(has_alarm[row]) or skew.rows_ahead >= 2
                is_withheld[row] |= not skew.is_followed or time > now + FAR_AHEAD_S
            elif device in concerned and self._is_set_back(device, time, now) and not of_station[row]:
                set_back_at[device] = row
        is_left = ~is_withheld
        if set_back_at:
            first_right_rows = [set_back_at.get(device, 0) for device in readings.device.tolist()]
            if (on_old_clock := is_left & (np.arange(len(readings)) < first_right_rows)).any():
                yield arrivals[on_old_clock]
            yield Forget(now, sorted(set_back_at))
            is_left &= ~on_old_clock
        if is_withheld.any():
            yield StoreOnly(readings[is_withheld])
        if len(redated := arrivals[is_ahead & of_station]):
            skews = np.array([self._skews[device].seconds for device in redated.readings.device.tolist()])
            times = np.minimum(redated.readings.time - skews, now)
            yield AnalyseOnly(replace(redated, readings=replace(redated.readings, time=times)))
        if is_left.any():
            yield arrivals[is_left]

    def note_refused(self, device: str, time: float, now: float) -> None:
        """For a reading or an alert whose time is too wrong to use."""
        self._skews[device] = _Skew(time - now, now)

    def watch_lags(self, statuses: Iterable[DeviceStatus], late_after_s: float, now: float) -> None:
        """A backlog's lag shrinks and a parked tracker's grows. One that holds steady comes from a clock."""
        limits = {
            "vehicle": (max(late_after_s, MAX_AHEAD_S), LAG_TOLERANCE_S),
            "station": (STATION_LATE_AFTER_S, STATION_LAG_TOLERANCE_S),
        }
        for status in statuses:
            if status.source not in limits or status.last_reading is None:
                continue
            device, newest, (allowed, tolerance) = status.device, status.last_reading.timestamp(), limits[status.source]
            if (lag := now - newest) <= allowed:
                self._lags.pop(device, None)
                if abs(lag) <= MAX_AHEAD_S:
                    self._right_at[device] = now
                continue
            known = self._lags.get(device)
            if known and known.newest == newest:  # a status, or a row that came again
                continue
            if known is None or abs(lag - known.seconds) > tolerance:
                known = _Lag(lag, now, newest)
            elif now - known.since >= STEADY_LAG_S:
                self._skews[device] = _Skew(-known.seconds, now, lag_of=status.source)
            self._lags[device] = known._replace(newest=newest)

    def forget(self, devices: Iterable[str]) -> None:
        for device in devices:
            self._lags.pop(device, None)
            self._right_at.pop(device, None)
            if self._skews.pop(device, None):
                self._forgotten.append(device)

    def forget_lags(self, devices: Iterable[str]) -> None:
        """For a recording that has ended. Played at its own pace, it looked like a clock that is behind."""
        self.forget([device for device in devices if (skew := self._skews.get(device)) and skew.lag_of])

    def findings(self, now: float) -> ClockFindings:
        self.forget(
            [
                device
                for device, skew in self._skews.items()
                if abs(now - skew.seen_at) > (MENDED_AFTER_S if skew.is_right_again else DAY_S)
            ]
        )
        mended: dict[str, str | None] = dict.fromkeys(self._forgotten)
        self._forgotten = []
        wrong = {device: skew for device, skew in self._skews.items() if skew.seconds}
        if len(wrong) > MOST_ALERTS or abs(now - self._started) > MENDED_AFTER_S:
            self._before_start = None, None
        if any(self._before_start):
            return ClockFindings(mended, *self._before_start)
        if len(wrong) <= MOST_ALERTS:
            return ClockFindings(mended | {device: _described(skew, now) for device, skew in wrong.items()})
        many = (
            f"{_MANY} {', '.join(list(wrong)[:MOST_ALERTS])} and others are about "
            f"{_difference(median_low(skew.seconds for skew in wrong.values()))} the server's."
        )
        right = (d for d, time in self._right_at.items() if abs(now - time) < VOUCHES_FOR_S and d not in wrong)
        # A feed has one vote, or its junk could stop the heartbeat.
        if len(set(map(self._sender_of, wrong))) > len(set(map(self._sender_of, right))):
            return ClockFindings(mended, of_server=f"{many} Check the server's clock, and the map's time zone.")
        return ClockFindings(mended, of_many=f"{many} Other devices agree with the server, so check these.")

    def _note_ahead(self, device: str, time: float, now: float) -> _Skew:
        skew = self._skews.setdefault(device, _Skew(0.0, now))
        # The skew stands while it fits, so that a reading which comes twice gets the same time again.
        if skew.seconds <= 0 or not -LONGEST_DELAY_S <= time - now - skew.seconds <= MAX_AHEAD_S:
            skew.seconds = time - now
        skew.seen_at, skew.is_right_again, skew.rows_ahead, skew.newest = now, False, skew.rows_ahead + 1, time
        return skew

    def _is_set_back(self, device: str, time: float, now: float) -> bool:
        """Takes a time that is not ahead. An old one may be from a backlog, and so shows nothing."""
        if (skew := self._skews.get(device)) is None or time < now - MAX_AHEAD_S:
            return False
        was_followed = skew.is_followed and time + LAG_TOLERANCE_S < skew.newest <= now + FAR_AHEAD_S
        skew.is_right_again = True
        if time + LAG_TOLERANCE_S < skew.newest:
            skew.rows_ahead, skew.is_followed = 0, False
        return was_followed


def _difference(seconds: float) -> str:
    return f"{span(abs(seconds))} {'ahead of' if seconds > 0 else 'behind'}"


def _described(skew: _Skew, now: float) -> str:
    if now + (seconds := skew.seconds) < EARLIEST_TIME:
        return "Its clock has not been set: what it dates before 1990 is refused. Set its clock."
    if skew.lag_of == "station":
        effect = "So its readings are too old to judge the road by."
    elif seconds < 0:
        effect = "So its alerts are marked late, and it is not warned of ice."
    elif seconds > FAR_AHEAD_S:
        effect = "Its readings are stored as dated, and a vehicle's are not analysed."
    else:
        effect = "Its readings are stored as dated, and analysed."
    return f"Its clock is {_difference(seconds)} the server's. {effect} Check both clocks, and the time zone."
