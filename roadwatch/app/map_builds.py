"""Builds road networks for `serve`, one at a time.

A country takes minutes and gigabytes. In a process of its own, that neither slows the worker nor can bring it down.
"""

import logging
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from roadwatch.models.settings import RoadMap
from roadwatch.store.road_maps import RoadMaps
from roadwatch.telemetry.errors import RoadwatchError

log = logging.getLogger(__name__)

_REFUSED = 2  # the exit status of a build that has printed its cause


class Build(NamedTuple):
    """Of one version of an extract. Until it has ended, it has neither a map nor an error."""

    version: object
    road_map: RoadMap | None = None
    error: str | None = None


class _Running(NamedTuple):
    extract: Path
    process: subprocess.Popen[str]


class MapBuilds:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._builds: dict[Path, Build] = {}
        self._running: _Running | None = None

    def of(self, extract: Path, version: object) -> Build:
        """The build so far. Another `version` than the last starts it again."""
        if extract not in self._builds or self._builds[extract].version != version:
            if self._running and self._running.extract == extract:
                self.close()
            self._builds[extract] = Build(version)
        return self._builds[extract]

    def poll(self, wait_s: float = 0.0) -> bool:
        """Moves the builds on, and returns whether any has ended."""
        deadline, has_ended = time.monotonic() + wait_s, False
        while running := self._running or self._start_next():
            try:
                answer, _ = running.process.communicate(timeout=max(deadline - time.monotonic(), 0.01))
            except subprocess.TimeoutExpired:
                break
            self._end(running, answer.strip())
            has_ended = True
        return has_ended

    def prune(self, in_use: Callable[[], Iterable[RoadMap | None]]) -> None:
        """Deletes the networks that are neither new nor in use, unless one of them may yet prove to be wanted."""
        if all(build.road_map for build in self._builds.values()):
            with suppress(RoadwatchError, OSError):
                wanted = [*in_use(), *(build.road_map for build in self._builds.values())]
                RoadMaps(self._folder).keep_only({road_map.id for road_map in wanted if road_map})

    def keep_only(self, extracts: Iterable[Path | None]) -> None:
        """Forgets the extracts that the settings no longer name."""
        named = set(extracts)
        if self._running and self._running.extract not in named:
            self.close()
        self._builds = {extract: build for extract, build in self._builds.items() if extract in named}

    def close(self) -> None:
        if self._running:
            self._running.process.kill()
            self._running.process.communicate()
            self._running = None

    def _start_next(self) -> _Running | None:
        for extract, build in self._builds.items():
            if not (build.road_map or build.error):
                log.info("Reading the road map %s.", extract)
                command = [sys.executable, "-m", __name__, str(self._folder), str(extract)]
                self._running = _Running(extract, subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
                break
        return self._running

    def _end(self, running: _Running, answer: str) -> None:
        extract, status, self._running = running.extract, running.process.returncode, None
        build = self._builds[extract]
        if status == 0:
            log.info("The road map %s has been read.", extract)
            self._builds[extract] = build._replace(road_map=RoadMap(str(self._folder), answer))
        else:
            crash = f"{extract} could not be read (status {status}): the machine may have too little memory for it"
            self._builds[extract] = build._replace(error=answer if status == _REFUSED and answer else crash)


def _build(folder: str, extract: str) -> int:
    try:
        sys.stdout.write(RoadMaps(Path(folder)).add(Path(extract)))
    except (RoadwatchError, OSError) as error:
        sys.stdout.write(str(error))
        return _REFUSED
    return 0


if __name__ == "__main__":
    sys.exit(_build(*sys.argv[1:]))
