"""Follows the settings file, and the files that it names, while `serve` runs. A bad edit changes nothing."""

import logging
import re
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from roadwatch.console.settings import ConsoleSettings
from roadwatch.models.settings import GroupSettings, ResolvedSettings
from roadwatch.settings import DEFAULT_FILE, Settings, load_settings
from roadwatch.store.group_settings import resolve
from roadwatch.stream.settings import CurrentSettings, SettingsVersion
from roadwatch.telemetry.errors import InputError

log = logging.getLogger(__name__)

CHECK_EVERY_S = 1.0
FIXED_TABLES = {"data", "models", "broker", "store"}  # these take effect only at a start
FIXED_WORKER_KEYS = {"name", "clock", "retrain"}
DEFAULTS = "_defaults"  # no group has this name, so it gets `[defaults]`


class LiveSettings:
    """One thread runs it. Any thread may read `current` and `console`."""

    def __init__(self, file: Path | None, flags: Mapping[str, Any], *, runs_worker: bool) -> None:
        self.file, self._flags, self._runs_worker = file, flags, runs_worker
        self.at_start = self._settings = self._load()
        self.console, self.console_changed = self.at_start.console, threading.Event()
        self.first_error: Exception | None = None
        self._refused_console: tuple[object, str] | None = None  # the file's stamp, and the cause
        self._resolved: dict[str, tuple[object, SettingsVersion]] = {}  # for each table: from what, and the result
        self._seen = self._loaded = self._stamps()
        self._errors: set[str] = set()
        self.current = self._resolve_all(self._settings, None, None)

    def run(self, stop: threading.Event) -> None:
        self._log_errors(None)
        try:
            while not stop.wait(CHECK_EVERY_S):
                self.check()
        finally:
            self.console_changed.set()  # which ends the console

    def check(self) -> None:
        """Reads the files only once they have stopped changing, since a half-written one can be valid."""
        before, self._seen = self._seen, self._stamps()
        if self._seen != before or self._seen == self._loaded:
            return
        error = None
        try:
            settings = self._load()
            if self._refused_console and self._refused_console[0] == self._seen[0]:
                raise InputError(self._refused_console[1])
        except Exception as fault:
            settings, error = self._settings, str(fault)
        current = self._resolve_all(settings, error, self.current)
        if self._stamps() == self._seen:
            self._warn_of_fixed_keys(settings)
            self._settings, self._loaded, self.current = settings, self._seen, current
            self._log_errors(error)
            if error is None and settings.console != self.console:
                self.console = settings.console
                self.console_changed.set()

    def refuse_console(self, last_good: ConsoleSettings, error: Exception) -> None:
        """The console could not start under the present `[console]`. It is tried again after the next edit."""
        self._refused_console, self.console, self._loaded = (self._seen[0], str(error)), last_good, []

    def _load(self) -> Settings:
        if self.file is None and DEFAULT_FILE.exists():
            self.file = DEFAULT_FILE  # from now on, its loss is an error and not a return to the defaults
        return load_settings(self.file, **self._flags)

    def _stamps(self) -> list[object]:
        tables = (self._settings.defaults, *self._settings.groups.values())
        return [_stamp(self.file or DEFAULT_FILE), *map(_file_stamps, tables)]

    def _resolve_all(self, settings: Settings, file_error: str | None, last: CurrentSettings | None) -> CurrentSettings:
        worker = settings.worker.model_copy(update=self.at_start.worker.model_dump(include=FIXED_WORKER_KEYS))
        versions = {}
        for name in (DEFAULTS, *settings.groups):
            owned = worker.owns(name) or (name == DEFAULTS and not settings.groups.keys() >= set(worker.groups))
            version = self._resolve(name, settings.group(name), last, with_lists=owned and self._runs_worker)
            error = version.error or (file_error and _fit_for(name, file_error))
            versions[name] = version._replace(error=error and f"{error}. The last good settings stay in use.")
        return CurrentSettings(worker, versions.pop(DEFAULTS), versions)

    def _resolve(
        self, name: str, settings: GroupSettings, last: CurrentSettings | None, *, with_lists: bool
    ) -> SettingsVersion:
        """Only a group's own worker needs its lists, which other machines may not have."""
        source = (settings, settings.model_fields_set, with_lists, _file_stamps(settings))
        if name not in self._resolved or self._resolved[name][0] != source:
            try:
                version = SettingsVersion(
                    resolve(settings if with_lists else _without_lists(settings)), None, with_lists
                )
            except Exception as error:
                self.first_error = self.first_error or error
                version = (last.of(name) if last else _stand_in(settings))._replace(error=str(error))
            self._resolved[name] = source, version
        return self._resolved[name][1]

    def _log_errors(self, file_error: str | None) -> None:
        tables = (self._resolved[name][1] for name in (DEFAULTS, *self._settings.groups))
        errors = {error for error in (file_error, *(version.error for version in tables)) if error}
        for error in sorted(errors - self._errors):
            log.error("%s. The last good settings stay in use.", error)
        self._errors = errors

    def _warn_of_fixed_keys(self, settings: Settings) -> None:
        changed = [key for key in FIXED_TABLES if getattr(settings, key) != getattr(self._settings, key)]
        old, new = self._settings.worker, settings.worker
        changed += [f"worker.{key}" for key in FIXED_WORKER_KEYS if getattr(new, key) != getattr(old, key)]
        if changed:
            log.warning("The change to %s takes effect when `serve` next starts.", ", ".join(sorted(changed)))


def _stand_in(settings: GroupSettings) -> SettingsVersion:
    """For settings whose files are bad at the start. A group that has a version in the journal keeps that."""
    with suppress(InputError, OSError):
        return SettingsVersion(resolve(_without_lists(settings)), is_complete=False)
    return SettingsVersion(ResolvedSettings(settings), is_complete=False)


def _without_lists(settings: GroupSettings) -> GroupSettings:
    driving = settings.driving.model_copy(update={"roster": None, "zones": None})
    return settings.model_copy(update={"stations": None, "driving": driving})


def _fit_for(group: str, error: str) -> str:
    """A group's users must not learn the names of other groups."""
    names_others = re.search(rf"groups\W+(?!{re.escape(group)}\W)\w", error)
    return "The settings file has an error, which is in the log of `serve`" if names_others else error


def _file_stamps(settings: GroupSettings) -> list[object]:
    paths = (settings.map, settings.stations, settings.driving.roster, settings.driving.zones)
    return [_stamp(path) for path in paths if path]


def _stamp(path: Path) -> object:
    """Changes whenever the file is written, replaced, removed or given other permissions."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
