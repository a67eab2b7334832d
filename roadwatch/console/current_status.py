"""Decides whether a station's stored status still says anything about its road. Pages and messages all ask here."""

import json

from msgspec import structs

from roadwatch.console.core import Console, Group
from roadwatch.console.database import OPEN_ENDED
from roadwatch.console.display import OUTLOOK_TITLES, Display, title
from roadwatch.telemetry.events import StationStatus, moment
from roadwatch.telemetry.group_faults import GROUP_FAULTS

STALE_AFTER_S = 45 * 60  # the worker repeats each status well within this
CLOCKS_AGREE_WITHIN_S = 5 * 60  # the worker and the console may run on different machines


def unknown_status(group: Group, station: str, reason: str) -> StationStatus:
    return StationStatus(group=group.name, station=station, time=moment(group.now), outlook="unknown", reason=reason)


def _blinding_faults(console: Console, group: Group) -> dict[str, str]:
    """The kinds of the open faults that stop alerts, by device; the whole group's is under the empty name.

    Dismissing a fault mends nothing, so it still counts.
    """
    kinds = [kind for kind, fault in GROUP_FAULTS.items() if fault.blinds]
    query = f"""SELECT device, kind FROM alerts INDEXED BY alerts_open
        WHERE grp = ? AND until = {OPEN_ENDED} AND kind IN (SELECT value FROM json_each(?))"""
    return dict(console.database.sql.execute(query, (group.name, json.dumps(kinds))))


class CurrentStatuses:
    """One group's stations as they may be shown now: a status that cannot be relied on becomes `unknown`."""

    def __init__(self, console: Console, group: Group) -> None:
        self._group, self._display = group, Display(group)
        self._worker_silent, self._faults = group.worker_silent, _blinding_faults(console, group)

    def of(self, stored: StationStatus) -> StationStatus:
        if not (reason := self.doubt_about(stored)):
            return stored
        if stored.outlook in ("icing", "icing_expected"):
            reason += f" (then: {OUTLOOK_TITLES[stored.outlook].lower()})"
        place = {"name": stored.name, "lat": stored.lat, "lon": stored.lon, "last_reading": stored.last_reading}
        return structs.replace(unknown_status(self._group, stored.station, reason), time=stored.time, **place)

    def doubt_about(self, stored: StationStatus) -> str:
        """Why the status cannot be relied on, or nothing if it can."""
        age = self._group.now - stored.time.timestamp()
        if age < -CLOCKS_AGREE_WITHIN_S:
            return f"a clock was wrong: its last update is dated {self._display.time(stored.time)}"
        if fault := self._faults.get("") or self._faults.get(stored.station):
            return f"{title(fault).lower()}: its readings are not being analysed"
        if self._worker_silent or age > STALE_AFTER_S:
            return f"no update since {self._display.time(stored.time)}"
        return ""
