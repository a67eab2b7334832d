"""Alerts for the driver: printed, and handed to a command that can sound a buzzer or speak."""

import logging
import queue
import shutil
import subprocess
import threading
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from roadwatch.models.driving.kinds import is_map_speeding
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.events import SEVERITIES, Alert

log = logging.getLogger(__name__)

_FROM_THE_WORKER = ("ice_ahead", "too_fast_for_conditions", "driver_risk")
_COMMAND_TIMEOUT_S = 10
_MOST_WAITING = 8
_REMEMBERED = 200
_SAME_SPEEDING_S = 25.0  # between two starts; one detector's episodes are further apart


def describe(alert: Alert) -> str:
    """One line for a terminal. Control characters are removed, since the text can come from a reading."""
    line = f"{alert.start:%Y-%m-%d %H:%M:%S}Z  {alert.severity:8}  {alert.kind}  {alert.device}: {alert.message}"
    return "".join(character if character.isprintable() else " " for character in line)


class RepeatFilter:
    """Lets an alert through when it is first seen or becomes more severe, but not for other revisions and repeats."""

    def __init__(self, announced: dict[str, int]) -> None:
        self.announced = announced  # the rank of each alert's severity, by id
        self._speeding: Alert | None = None  # the last that was let through

    def is_news(self, alert: Alert) -> bool:
        rank, before = SEVERITIES.index(alert.severity), self.announced.pop(alert.id, -1)
        if self._speeding and _is_same_speeding(alert, self._speeding):
            before = max(before, SEVERITIES.index(self._speeding.severity))
        if alert.kind == "speeding" and rank > before:
            self._speeding = alert
        self.announced[alert.id] = max(rank, before)
        if len(self.announced) > _REMEMBERED:
            del self.announced[next(iter(self.announced))]
        return rank > before


def _is_same_speeding(alert: Alert, told: Alert) -> bool:
    """The agent and the worker can both find one episode, by the fleet's limit and by the map's."""
    is_other_finder = alert.kind == "speeding" and is_map_speeding(alert) != is_map_speeding(told)
    is_near = abs((alert.start - told.start).total_seconds()) <= _SAME_SPEEDING_S
    return is_other_finder and is_near and alert.device == told.device


def is_for_the_cab(from_worker: Alert) -> bool:
    """A warning about a place that the vehicle passed while it was offline would only mislead."""
    if is_map_speeding(from_worker):
        return not from_worker.late and from_worker.end is None
    return from_worker.kind in _FROM_THE_WORKER and not from_worker.late and from_worker.revision == 0


class Cab:
    def __init__(self, command: Sequence[str]) -> None:
        if command and not shutil.which(command[0]):
            raise InputError(f"agent.cab_command: there is no program {command[0]!r}")
        self._command = command
        self._waiting: queue.Queue[Alert] = queue.Queue(_MOST_WAITING)
        if command:
            threading.Thread(target=self._run_commands, daemon=True).start()

    def tell(self, alert: Alert) -> None:
        print(describe(alert), flush=True)
        if self._command:
            if self._waiting.full():  # the newest alert matters most
                with suppress(queue.Empty):
                    self._waiting.get_nowait()
                    self._waiting.task_done()
            self._waiting.put(alert)

    def wait(self) -> None:
        self._waiting.join()

    def _run_commands(self) -> None:
        while True:
            text = msgspec.json.encode(self._waiting.get()) + b"\n"
            try:
                subprocess.run(self._command, input=text, timeout=_COMMAND_TIMEOUT_S, check=True)
            except (OSError, subprocess.SubprocessError) as error:
                log.warning("the cab command failed: %s", str(error).replace(str(self._command), self._command[0]))
            self._waiting.task_done()
