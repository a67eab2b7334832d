"""What every part of the console works from, and a group as the console knows it."""

import threading
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

import msgspec

from roadwatch.console.database import Database
from roadwatch.console.settings import ConsoleSettings
from roadwatch.models.settings import GroupSettings
from roadwatch.store.series import Series
from roadwatch.telemetry.events import DeviceStatus, Record, StationStatus

WORKER_SILENT_AFTER_S = 120
HOUR, DAY = 3600, 86400

R = TypeVar("R", bound=Record)


class NotFoundError(LookupError):
    """There is no such thing, or none that the asker may see."""


@dataclass(frozen=True)
class Group:
    name: str
    settings: GroupSettings
    now: float  # the wall clock when live, and otherwise the time that the data has reached
    live: bool
    importing: bool
    heard: float  # when its worker last spoke, by the wall clock
    alert_changes: int
    edits: int  # changes made by people
    has_stations: bool
    has_vehicles: bool

    @property
    def worker_silent(self) -> bool:
        return time.time() - self.heard > WORKER_SILENT_AFTER_S

    @property
    def local_now(self) -> datetime:
        return datetime.fromtimestamp(self.now, self.settings.timezone)


@dataclass
class KeptRanking:
    """Scoring a large fleet is slow, so only the drivers in `outdated` are scored again."""

    standings: dict[str, Any] = field(default_factory=dict)
    outdated: set[str] = field(default_factory=set)
    made_for: object = None
    lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass(frozen=True)
class Console:
    settings: ConsoleSettings
    database: Database
    series: Series
    group_settings: Callable[[str], GroupSettings]
    started: float = field(default_factory=time.time)
    connected: threading.Event = field(default_factory=threading.Event)  # to the broker, and taking events in
    worker_counters: dict[str, dict[str, float]] = field(default_factory=dict)
    rankings: dict[tuple[str, int], KeptRanking] = field(default_factory=dict)  # by group and number of days

    def rescore(self, group: str, drivers: Collection[str]) -> None:
        """Call it after the commit that changed their alerts or trips."""
        for (name, _), kept in list(self.rankings.items()):
            if name == group:
                kept.outdated.update(drivers)

    def groups(self) -> list[Group]:
        rows = self.database.sql.execute(
            """SELECT name, clock, live, importing, heard, alert_changes, edits,
                EXISTS (SELECT 1 FROM latest WHERE grp = name AND type IN (?, 'station')),
                EXISTS (SELECT 1 FROM latest WHERE grp = name AND type = 'vehicle')
                    OR EXISTS (SELECT 1 FROM trips WHERE grp = name)
            FROM groups ORDER BY name""",
            [StationStatus.__name__],
        )
        return [
            Group(name, self.group_settings(name), time.time() if live else clock, bool(live), bool(importing), *rest)
            for name, clock, live, importing, *rest in rows
        ]

    def problems(self) -> list[str]:
        """What stops alerts from getting here. It names no group, since anyone may ask."""
        groups = self.groups()
        checks = {
            "the console is taking no events from the broker": not self.connected.is_set(),
            "a worker is silent": any(group.worker_silent for group in groups),
        }
        return [problem for problem, found in checks.items() if found]

    def latest(self, group: str, record: type[R], key: str | None = None, stored_as: str = "") -> list[R]:
        """The newest event of a type for each station, model or driver, or for the one that `key` names."""
        query = "SELECT body FROM latest WHERE grp = ? AND type = ?" + ("" if key is None else " AND key = ?")
        rows = self.database.sql.execute(query, [group, stored_as or record.__name__, *([] if key is None else [key])])
        decode = msgspec.msgpack.Decoder(record).decode
        return [decode(body) for (body,) in rows]

    def devices(self, group: str, *sources: str) -> list[DeviceStatus]:
        return [device for source in sources for device in self.latest(group, DeviceStatus, stored_as=source)]
