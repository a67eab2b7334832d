"""Follows the settings file, and the files that it names, while `serve` runs. A bad edit changes nothing."""

import logging
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from roadwatch.app.map_builds import MapBuilds
from roadwatch.console.settings import ConsoleSettings
from roadwatch.models.settings import GroupSettings, ResolvedSettings, RoadMap
from roadwatch.settings import DEFAULT_FILE, Settings, load_settings
from roadwatch.store.group_settings import open_network, resolve, roads_folder
from roadwatch.store.journal import Journal
from roadwatch.stream.recovery import StateLog
from roadwatch.stream.settings import CurrentSettings, SettingsVersion
from roadwatch.telemetry.errors import InputError, RoadwatchError

log = logging.getLogger(__name__)

CHECK_EVERY_S = 1.0
MAP_AWAITED_S = 30.0  # at the start; a larger extract is read while the worker runs
FIXED_TABLES = {"data", "models", "broker", "store"}  # these take effect only at a start
FIXED_WORKER_KEYS = {"name", "clock", "retrain"}
DEFAULTS = "_defaults"  # no group has this name, so it gets `[defaults]`


class _Stamp(NamedTuple):
    """Changes whenever a file is written, replaced or given other permissions."""

    size: int
    inode: int
    changed_ns: int


class _Table(NamedTuple):
    """One group's table in the settings file, or the defaults, as last resolved."""

    source: object
    has_lists: bool
    version: SettingsVersion
    map_error: str | None = None  # unlike the version's error, it holds up no other setting


class LiveSettings:
    """One thread runs it. Any thread may read `current` and `console`. Without a `journal` it serves no worker."""

    def __init__(self, file: Path | None, flags: Mapping[str, Any], journal: Journal | None) -> None:
        """Raises the error of any settings that are bad and have no last good version in the journal."""
        self._file, self._flags, self._journal = file, flags, journal
        self.at_start = self._settings = self._load()
        self.console, self.console_changed = self.at_start.console, threading.Event()
        self._console_error: str | None = None
        self._first = self._seen = self._loaded = self._stamps()
        self._logged: set[str] = set()
        self._tables: dict[str, _Table] = {}
        self._builds = MapBuilds(roads_folder(self.at_start.data))
        self._tables = self._resolve_tables(self._settings)
        if self._builds.poll(wait_s=MAP_AWAITED_S):
            self._tables = self._resolve_tables(self._settings)
            self._builds.prune(self._maps_in_use)
        self._publish(None)

    def run(self, stop: threading.Event) -> None:
        try:
            while not stop.wait(CHECK_EVERY_S):
                self.check()
        finally:
            self._builds.close()
            self.console_changed.set()  # which ends the console

    def check(self) -> None:
        """Reads the files only once they have stopped changing, since a half-written one can be valid."""
        if self._builds.poll():
            self._builds.prune(self._maps_in_use)
            self._loaded = {}
        before, self._seen = self._seen, self._stamps()
        if self._seen != before or self._seen == self._loaded:
            return
        self._loaded = self._seen
        try:
            settings = self._load()
            self._refuse_emptied(self._file)
            if self._settings.worker.groups and not settings.worker.groups:
                raise InputError("with no worker.groups this worker would own all groups. If that is meant, restart it")
            tables = self._resolve_tables(settings)
            file_error = None
        except Exception as error:
            settings, file_error = self._settings, str(error)
            tables = self._resolve_tables(settings)  # an edited roster still counts
        if self._stamps() == self._seen:
            self._warn_of_fixed_keys(settings)
            if settings.console != self._settings.console:
                self.console, self._console_error = settings.console, None
                self.console_changed.set()
            self._settings, self._tables = settings, tables
            self._publish(file_error)

    def refuse_console(self, last_good: ConsoleSettings, error: Exception) -> None:
        """The console could not start under the present `[console]`."""
        self.console, self._console_error, self._loaded = last_good, f"[console]: {error}", {}

    def _load(self) -> Settings:
        if self._file is None and DEFAULT_FILE.exists():
            self._file = DEFAULT_FILE  # from now on, its loss is an error and not a return to the defaults
        return load_settings(self._file, **self._flags)

    def _stamps(self) -> dict[Path, _Stamp | None]:
        named = (path for table in (self._settings.defaults, *self._settings.groups.values()) for path in _files(table))
        return {path: _stamp(path) for path in (self._file or DEFAULT_FILE, *named)}

    def _refuse_emptied(self, path: Path | None) -> None:
        """An empty file is valid, but it is also what a failed or slow program leaves behind."""
        if path and (stamp := _stamp(path)) and not stamp.size and stamp != self._first.get(path):
            raise InputError(f"{path} has been emptied. If that is meant, leave a comment in it")

    def _resolve_tables(self, settings: Settings) -> dict[str, _Table]:
        """Only a group's own worker reads its lists, which other machines may not have."""
        worker, tables = settings.worker, {}
        self._builds.keep_only(table.osm for table in (settings.defaults, *settings.groups.values()))
        for name in (DEFAULTS, *settings.groups):
            table = settings.group(name)
            owned = worker.owns(name) or (name == DEFAULTS and not settings.groups.keys() >= set(worker.groups))
            has_lists = owned and self._journal is not None
            build = self._builds.of(table.osm, _stamp(table.osm)) if table.osm and has_lists else None
            source = (table, table.model_fields_set, has_lists, build, list(map(_stamp, _files(table))))
            last = self._tables.get(name) or self._tables.get(DEFAULTS)
            if last and last.source == source:
                tables[name] = last
                continue
            try:
                self._refuse_emptied(table.map)
                version = SettingsVersion(resolve(table if has_lists else _without_lists(table)))
            except Exception as error:
                usable = last and (last.has_lists or not has_lists)
                if (last_good := last.version.resolved if last and usable else self._stored(name, settings)) is None:
                    raise
                version = SettingsVersion(last_good, str(error))
            road_map = build and (build.road_map or self._last_road_map(name, settings, last))
            version = version._replace(resolved=replace(version.resolved, road_map=road_map))
            tables[name] = _Table(source, has_lists, version, build.error if build else None)
        return tables

    def _last_road_map(self, name: str, settings: Settings, last: _Table | None) -> RoadMap | None:
        """It stays in use while its successor is being built, or is bad."""
        with suppress(RoadwatchError):  # a damaged snapshot is reported by its group
            resolved = last.version.resolved if last and last.has_lists else self._stored(name, settings)
            if resolved and open_network(resolved.road_map):
                return resolved.road_map
        return None

    def _maps_in_use(self) -> Iterator[RoadMap | None]:
        """A recovery needs the one that its snapshot names."""
        yield from (table.version.resolved.road_map for table in self._tables.values())
        for group in self._journal.groups() if self._journal else ():
            if self._journal and (stored := StateLog(group, self._journal).stored().settings):
                yield stored.road_map

    def _stored(self, name: str, settings: Settings) -> ResolvedSettings | None:
        """The journal's version of a table. It has no weather source, so that is taken from the table as it is now."""
        for group in self._journal.groups() if self._journal else ():
            uses_table = group == name or (name == DEFAULTS and group not in settings.groups)
            if self._journal and uses_table and (stored := StateLog(group, self._journal).stored().settings):
                weather = settings.group(name).pavement.weather
                pavement = stored.settings.pavement.model_copy(update={"weather": weather})
                return replace(stored, settings=stored.settings.model_copy(update={"pavement": pavement}))
        return None

    def _publish(self, file_error: str | None) -> None:
        versions, errors = {}, set()
        for name, (_, _, version, map_error) in self._tables.items():
            error, outcome = file_error or version.error or self._console_error, "The last good settings stay in use."
            if map_error and not error:
                error = map_error.removesuffix(".")
                outcome = (
                    "The last good road map stays in use." if version.resolved.road_map else "No road map is in use."
                )
            if error:
                errors.add(f"{error}. {outcome}")
                error = f"{_redacted(error, name, self._settings.group(name))}. {outcome}"
            versions[name] = version._replace(error=error)
        for error in sorted(errors - self._logged):
            log.error("%s", error)
        self._logged = errors
        worker = self._settings.worker.model_copy(update=self.at_start.worker.model_dump(include=FIXED_WORKER_KEYS))
        self.current = CurrentSettings(worker, versions.pop(DEFAULTS), versions)

    def _warn_of_fixed_keys(self, settings: Settings) -> None:
        changed = [key for key in FIXED_TABLES if getattr(settings, key) != getattr(self._settings, key)]
        old, new = self._settings.worker, settings.worker
        changed += [f"worker.{key}" for key in FIXED_WORKER_KEYS if getattr(new, key) != getattr(old, key)]
        if changed:
            log.warning("The change to %s takes effect when `serve` next starts.", ", ".join(sorted(changed)))


def _without_lists(settings: GroupSettings) -> GroupSettings:
    driving = settings.driving.model_copy(update={"roster": None, "zones": None})
    return settings.model_copy(update={"stations": None, "driving": driving})


def _redacted(error: str, group: str, settings: GroupSettings) -> str:
    """For an alert, which must name no other group, and no driver, since an erasure would not find the name there."""
    if re.search(rf"groups\W+(?!{re.escape(group)}\W)\w", error):
        return "The settings file has an error, which is in the log of `serve`"
    if settings.driving.roster and str(settings.driving.roster) in error:
        return re.sub("['\"].*", "… (the rest is in the log of `serve`)", error, flags=re.DOTALL)
    return error


def _files(settings: GroupSettings) -> list[Path]:
    driving = settings.driving
    return list(filter(None, (settings.map, settings.stations, settings.osm, driving.roster, driving.zones)))


def _stamp(path: Path) -> _Stamp | None:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return _Stamp(status.st_size, status.st_ino, status.st_ctime_ns)
