"""Keeps a record of each night once it is over, since the series store is too slow to read a season from on demand."""

from datetime import date, timedelta
from time import time

import msgspec

from roadwatch.console.core import Console, Group
from roadwatch.console.plan.log import entries_between, night_span
from roadwatch.models.pavement.night_records import NEAREST_S, Night, NightRecorder
from roadwatch.models.pavement.prospects import night_of
from roadwatch.models.pavement.verification import Treated, Verification, verify
from roadwatch.store.series.base import StoreUnavailableError
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.units import DAY_S

_NIGHTS_BACK = 400
_SETTLED_S = DAY_S  # a night is read again this much later, for the readings that came late


class NightKeeper:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._empty: dict[tuple[str, str], float] = {}  # as `as_of`; not stored, since an import may yet fill them

    def record_next(self) -> bool:
        """Records one night that is due, and returns whether there was one."""
        try:
            for group in self._console.groups():
                if group.has_stations and not group.importing and self._record_one(group):
                    return True
        except StoreUnavailableError:
            pass  # the worker reports that, and the night stays due
        return False

    def _record_one(self, group: Group) -> bool:
        console = self._console
        # The store's own progress counts, since it can lag behind the events.
        as_of = console.series.newest(group.name, group.now + 1)
        if as_of is None:
            return False
        recorded = dict(console.database.sql.execute("SELECT night, as_of FROM nights WHERE grp = ?", [group.name]))
        present = night_of(as_of, group.settings.timezone)
        for back in range(1, min(_NIGHTS_BACK, int(console.settings.plan_log_days))):
            night = present - timedelta(days=back)
            key = (group.name, night.isoformat())
            known, settled = recorded.get(key[1]) or self._empty.get(key), night_span(group, night)[1] + _SETTLED_S
            if known is not None and not known < settled <= as_of:
                continue
            record = self._read(group, night)
            if record.stations:
                row = (*key, as_of, time(), msgspec.msgpack.encode(record))
                console.database.sql.execute("INSERT OR REPLACE INTO nights VALUES (?, ?, ?, ?, ?)", row)
                return True
            self._empty[key] = as_of
        return False

    def _read(self, group: Group, night: date) -> Night:
        recorder, series = NightRecorder(night, group.settings), self._console.series
        for forecast in series.forecasts(group.name, None, recorder.start, recorder.end):
            recorder.add(forecast, forecast.issued.timestamp())
        chunks = series.readings(group.name, None, recorder.start - NEAREST_S, recorder.end + 1)
        return recorder.record(Readings.concat([chunk for chunk in chunks if "surface_temp" in chunk.columns]))


def verification(console: Console, group: Group, first: date | None, last: date | None) -> Verification:
    """From the night `first`, or else over the last year, to the night `last`."""
    present = night_of(group.now, group.settings.timezone)
    last = min(last or present, present)
    first = first or last - timedelta(days=365)
    sql, span = console.database.sql, (group.name, first.isoformat(), last.isoformat())
    chosen = "FROM nights WHERE grp = ? AND night BETWEEN ? AND ?"

    def compute() -> Verification:
        rows = sql.execute(f"SELECT body {chosen} ORDER BY night", span)
        nights = [msgspec.msgpack.decode(body, type=Night) for (body,) in rows]
        (began,) = sql.execute("SELECT min(time) FROM plan_log WHERE grp = ?", [group.name]).fetchone()
        logged = _logged(console, group, first, last)
        log_began = min([night_of(began or group.now, group.settings.timezone), *(night for night, _ in logged)])
        return verify(nights, group.settings, logged, log_began)

    recorded = sql.execute(f"SELECT count(*), max(stored) {chosen}", span).fetchone()
    treated = sql.execute("SELECT max(id) FROM plan_log WHERE kind = 'treatment'").fetchone()
    return console.remembered(("verification", group.name), (span, recorded, treated, group.settings), compute)


def _logged(console: Console, group: Group, first: date, last: date) -> dict[tuple[date, str], Treated]:
    """Each route's treatments of one night count as one, at the time of the first, with the salt of all."""
    logged: dict[tuple[date, str], Treated] = {}
    for entry in entries_between(
        console, group, night_span(group, first)[0], night_span(group, last)[1] + DAY_S, "treatment"
    ):
        done = (entry.start or entry.time).timestamp()
        key = (night_of(done, group.settings.timezone), entry.route_in(group.settings.routes))
        before = logged.get(key, Treated(None, done))
        g_m2 = (before.g_m2 or 0) + entry.dose.total if entry.dose else before.g_m2
        logged[key] = Treated(g_m2, min(before.done, done))
    return logged
