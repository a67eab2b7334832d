"""Runs the broker, the worker, the console and retraining in one process, until it is told to stop."""

import gc
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_args

from roadwatch.app.live_settings import LiveSettings
from roadwatch.app.memory import tune_memory
from roadwatch.models.bundle import BundleKind
from roadwatch.models.settings import ResolvedSettings
from roadwatch.settings import Settings, load_settings
from roadwatch.store.bundles import Bundles
from roadwatch.store.journal import Journal, owned_journal
from roadwatch.store.privacy import Privacy
from roadwatch.store.series import Series, open_series
from roadwatch.stream.series_writer import SeriesWriter
from roadwatch.stream.weather_poller import poll_weather
from roadwatch.stream.worker import Worker

log = logging.getLogger(__name__)

Job = Callable[[threading.Event], None]
STOP_WAIT_S = 20.0


def serve(
    config: Path | None, flags: Mapping[str, Any], only: Literal["worker", "console"] | None, stop: threading.Event
) -> None:
    """`flags` are those of `load_settings`."""
    tune_memory()
    settings = load_settings(config, **flags)
    with ExitStack() as stack:
        journal = stack.enter_context(owned_journal(settings.data)) if only != "console" else None
        live = LiveSettings(config, flags, journal)
        series = stack.enter_context(closing(open_series(settings.store, settings.data)))
        jobs: list[Job] = [live.run]
        if journal:
            if not settings.broker.urls:
                from roadwatch.broker.embedded import embedded_broker

                port = settings.broker.embedded_port
                stack.enter_context(embedded_broker(port, journal, lambda group: live.current.worker.owns(group)))
            jobs += _worker_jobs(live, journal, series)
            if settings.worker.retrain:
                jobs.append(partial(_retrain_when_due, settings, config))
        if only != "worker":
            jobs.append(_console_job(live, series))
        gc.freeze()  # the libraries' objects live for ever, so the garbage collector can skip them
        _run_together(jobs, stop)


def _worker_jobs(live: LiveSettings, journal: Journal, series: Series) -> list[Job]:
    settings = live.at_start
    privacy = Privacy(settings.data)

    def is_ours(group: str) -> bool:
        return not settings.store.influx or live.current.worker.owns(group)

    writer = SeriesWriter(journal, series, privacy, settings.store.retention_days, is_ours, lambda: live.current.worker)
    worker = Worker(lambda: live.current, settings.broker, journal, Bundles(settings.models_folder), privacy, writer)

    def announce() -> None:
        store = f"InfluxDB at {settings.store.influx}" if settings.store.influx else f"the store in {settings.data}"
        log.info("The worker is ready: readings from %s go to %s.", worker.session.url, store)

    return [lambda stop: worker.run(stop, announce), writer.run, partial(poll_weather, worker.groups)]


def _console_job(live: LiveSettings, series: Series) -> Job:
    """Starts the console again whenever `[console]` changes."""
    from roadwatch.console.service import run_console

    def resolved_settings(name: str) -> ResolvedSettings:
        return live.current.of(name).resolved

    def run(stop: threading.Event) -> None:
        last_good = live.console
        while not stop.is_set():
            tried = live.console
            try:
                run_console(
                    tried, live.at_start.broker, series, resolved_settings, live.at_start.data, live.console_changed
                )
                last_good = tried
            except Exception as error:
                if tried is last_good:
                    raise
                live.refuse_console(last_good, error)
            live.console_changed.clear()

    return run


def _run_together(jobs: list[Job], stop: threading.Event) -> None:
    """When one job fails, all stop and its error is raised: a service with a dead part must not look healthy."""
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
        if any(map(Bundles(settings.models_folder).due, get_args(BundleKind))):
            # One thread, so that the worker keeps a core.
            with subprocess.Popen(command, env=os.environ | {"OMP_NUM_THREADS": "1"}) as trainer:
                while trainer.poll() is None:
                    if stop.wait(1):
                        trainer.terminate()
                        return
            pause = 600.0 if trainer.returncode else 5.0
