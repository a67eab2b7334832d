"""The state that all parts of the console share, and a group as the console knows it."""

import threading
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, TypeVar

import msgspec

from roadwatch.console.database import OPEN_ENDED, Database
from roadwatch.console.notifications.clock import QueueClock
from roadwatch.console.settings import ConsoleSettings
from roadwatch.models.settings import GroupSettings, ResolvedSettings
from roadwatch.store.series import Series
from roadwatch.telemetry.events import Alert, DeviceStatus, Record, StationStatus
from roadwatch.telemetry.group_faults import GROUP_FAULTS

WORKER_SILENT_AFTER_S = 120  # people are told only then, since a restart is no news
UNHEALTHY_AFTER_S = 45


R = TypeVar("R", bound=Record)
T = TypeVar("T")


class NotFoundError(LookupError):
    """There is no such thing, or none that this account may see."""


def is_group_fault(alert: Alert) -> bool:
    return not alert.device and alert.kind in GROUP_FAULTS


class ConflictError(Exception):
    """What a person acted on has changed since they saw it."""


@dataclass(frozen=True)
class Group:
    name: str
    settings: GroupSettings
    now: float  # the wall clock when live, and otherwise the time that the data has reached
    live: bool
    importing: bool
    heard: float  # when its worker last reported its clock, by the wall clock; OPEN_ENDED if it has none yet
    changes: int  # rises with each new or changed alert, and each change that a person makes
    has_stations: bool
    has_vehicles: bool

    @property
    def silent_s(self) -> float:
        """A report dated ahead is from before the clock was set back, and so shows nothing about the present."""
        return 0.0 if self.heard == OPEN_ENDED else abs(time.time() - self.heard)

    @property
    def worker_silent(self) -> bool:
        return self.silent_s > WORKER_SILENT_AFTER_S

    @property
    def local_now(self) -> datetime:
        return datetime.fromtimestamp(self.now, self.settings.timezone)

    def period(self, days: int) -> tuple[int, int]:
        """The first and last of the latest `days` local days as ordinals, or of all for 0.

        Tomorrow is included, since a device's clock may be a little ahead at midnight.
        """
        today = self.local_now.toordinal()
        return today - days + 1 if days else 0, today + 1


@dataclass
class CachedRanking:
    """Scoring a large fleet is slow, so only the drivers in `outdated` are scored again."""

    standings: dict[str, Any] = field(default_factory=dict)
    outdated: set[str] = field(default_factory=set)
    key: object = None
    lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass(frozen=True)
class Console:
    settings: ConsoleSettings
    database: Database
    series: Series
    resolved_settings: Callable[[str], ResolvedSettings]  # its answers change when the settings are edited
    started: float = field(default_factory=time.monotonic)
    workers_heard: dict[str, float] = field(default_factory=dict)  # when each last reported, by the monotonic clock
    connected: threading.Event = field(default_factory=threading.Event)  # to the broker, and taking events in
    failing_jobs: set[object] = field(default_factory=set)  # those whose last run raised an exception
    worker_counters: dict[str, dict[str, float]] = field(default_factory=dict)
    rankings: dict[tuple[str, int], CachedRanking] = field(default_factory=dict)  # by group and number of days
    results: dict[tuple[str, ...], tuple[object, Any]] = field(default_factory=dict)  # see `remembered`

    @cached_property
    def queue_clock(self) -> QueueClock:
        return QueueClock(self.database)

    def group_settings(self, name: str) -> GroupSettings:
        return self.resolved_settings(name).settings

    def remembered(self, name: tuple[str, ...], version: object, compute: Callable[[], T]) -> T:
        """Open pages ask again every few seconds, so a slow result is kept until its `version` changes."""
        kept = self.results.get(name)
        if kept is None or kept[0] != version:
            kept = self.results[name] = (version, compute())
        result: T = kept[1]
        return result

    def rescore(self, group: str, drivers: Collection[str]) -> None:
        """Call it after the commit that changed their alerts or trips."""
        for (name, _), cached in list(self.rankings.items()):
            if name == group:
                cached.outdated.update(drivers)

    def groups(self) -> list[Group]:
        rows = self.database.sql.execute(
            """SELECT name, clock, live, importing, heard, alert_changes + edits,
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
        """Which parts of the job are not being done. No group is named, since `/healthz` needs no login."""
        open_kinds = self.database.sql.execute(
            """SELECT DISTINCT kind FROM groups CROSS JOIN alerts INDEXED BY alerts_by_device
            WHERE grp = name AND device = '' AND until = ?""",
            [OPEN_ENDED],
        )
        # A worker that has no group yet is known only by its reports.
        unheard_s = time.monotonic() - max([self.started, *self.workers_heard.values()])
        checks = {
            "the console is taking no events from the broker": not self.connected.is_set(),
            "the console cannot queue or send notifications, or tidy its database": bool(self.failing_jobs),
            "a worker is silent": max([unheard_s, *(group.silent_s for group in self.groups())]) > UNHEALTHY_AFTER_S,
            **{GROUP_FAULTS[kind].unhealthy: True for (kind,) in open_kinds if kind in GROUP_FAULTS},
        }
        return [problem for problem, found in checks.items() if problem and found]

    def latest(self, group: str, record: type[R], key: str | None = None, stored_as: str = "") -> list[R]:
        """The newest event of a type for each station, model or driver, or for the one that `key` names."""
        query = "SELECT body FROM latest WHERE grp = ? AND type = ?" + ("" if key is None else " AND key = ?")
        rows = self.database.sql.execute(query, [group, stored_as or record.__name__, *([] if key is None else [key])])
        decode = msgspec.msgpack.Decoder(record).decode
        return [decode(body) for (body,) in rows]

    def devices(self, group: str, *sources: str) -> list[DeviceStatus]:
        return [device for source in sources for device in self.latest(group, DeviceStatus, stored_as=source)]
