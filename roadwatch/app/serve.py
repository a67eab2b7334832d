"""Runs the broker, the worker, the console and retraining in one process, until it is told to stop."""

import ctypes
import gc
import logging
import os
import platform
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Literal

from roadwatch.models.settings import GroupSettings
from roadwatch.settings import Settings
from roadwatch.store.bundles import Bundles
from roadwatch.store.group_settings import resolve
from roadwatch.store.journal import JOURNAL_FILE, Journal
from roadwatch.store.locks import exclusive
from roadwatch.store.series import Series, open_series

log = logging.getLogger(__name__)

Job = Callable[[threading.Event], None]
STOP_WAIT_S = 20.0
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h


@contextmanager
def owned_journal(data: Path) -> Iterator[Journal]:
    with exclusive(data / "worker.lock", "another `roadwatch serve`"), closing(Journal(data / JOURNAL_FILE)) as journal:
        yield journal


def serve(
    settings: Settings, only: Literal["worker", "console"] | None, config: Path | None, stop: threading.Event
) -> None:
    _tune_memory()
    settings = _in_maps_zones(settings)
    with ExitStack() as stack:
        journal = stack.enter_context(owned_journal(settings.data)) if only != "console" else None
        series = stack.enter_context(closing(open_series(settings.store, settings.data)))
        jobs: list[Job] = []
        if journal:
            if not settings.broker.urls:
                from roadwatch.broker.embedded import embedded_broker

                stack.enter_context(embedded_broker(settings.broker.embedded_port))
            jobs += _worker_jobs(settings, journal, series)
            if settings.worker.retrain:
                jobs.append(lambda stop: _retrain_when_due(settings, config, stop))
        if only != "worker":
            from roadwatch.console.service import run_console

            jobs.append(partial(run_console, settings.console, settings.broker, series, settings.group, settings.data))
        gc.freeze()  # the libraries' objects need never be walked again
        _run_together(jobs, stop)


def _in_maps_zones(settings: Settings) -> Settings:
    """As in a replay, so that both give the same alerts."""

    def zoned(group: GroupSettings) -> GroupSettings:
        return resolve(group).settings

    groups = {name: zoned(group) for name, group in settings.groups.items()}
    return settings.model_copy(update={"defaults": zoned(settings.defaults), "groups": groups})


def _tune_memory() -> None:
    """Each cycle allocates and frees megabytes. Left alone, that costs a fifth of the worker's time."""
    gc.set_threshold(50_000, 20, 100)
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if platform.libc_ver()[0] == "glibc":  # keep freed pages for the next cycle
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 48 << 20)
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 8 << 20)


def _worker_jobs(settings: Settings, journal: Journal, series: Series) -> list[Job]:
    from roadwatch.store.privacy import Privacy
    from roadwatch.stream.series_writer import SeriesWriter
    from roadwatch.stream.worker import Worker

    owned = [settings.group(name) for name in settings.worker.groups] or [settings.defaults, *settings.groups.values()]
    for group in owned:  # a bad file is reported now, not when the group's first reading comes
        resolve(group)
    privacy = Privacy(settings.data)
    writer = SeriesWriter(journal, series, privacy, settings.store.retention_days)
    hazard_groups = sorted({source for group in owned for source in group.hazards_from})
    bundles = Bundles(settings.models_folder)
    worker = Worker(settings.worker, settings.broker, settings.group, hazard_groups, journal, bundles, privacy, writer)

    def announce() -> None:
        store = f"InfluxDB at {settings.store.influx}" if settings.store.influx else f"the store in {settings.data}"
        log.info("The worker is ready: readings from %s go to %s.", worker.session.url, store)

    return [lambda stop: worker.run(stop, announce), writer.run, worker.weather.run]


def _run_together(jobs: list[Job], stop: threading.Event) -> None:
    """When one job fails, all stop and its error is raised: half a service must not pass for a whole one."""
    failures: list[BaseException] = []

    def guarded(job: Job) -> None:
        try:
            job(stop)
        except BaseException as error:
            failures.append(error)
        stop.set()

    threads = [threading.Thread(target=guarded, args=(job,), daemon=True) for job in jobs]
    for thread in threads:
        thread.start()
    while not stop.wait(0.5):
        pass
    for thread in threads:
        thread.join(STOP_WAIT_S)
    if failures:
        raise failures[0]


def _retrain_when_due(settings: Settings, config: Path | None, stop: threading.Event) -> None:
    command = [sys.executable, "-m", "roadwatch", "retrain", "--data", str(settings.data)]
    command += ["--models", str(settings.models_folder)]
    command += ["--config", str(config)] if config else []
    command += ["--influx", settings.store.influx] if settings.store.influx else []
    pause = 5.0
    while not stop.wait(pause):
        if Bundles(settings.models_folder).due("pavement"):
            # One thread, so that the worker keeps a core.
            with subprocess.Popen(command, env=os.environ | {"OMP_NUM_THREADS": "1"}) as trainer:
                while trainer.poll() is None:
                    if stop.wait(1):
                        trainer.terminate()
                        return
            pause = 600.0 if trainer.returncode else 5.0
