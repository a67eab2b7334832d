"""Turns the sources' readings into the outbox's batches: merges them, runs the detectors, and thins them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from roadwatch.edge.merge import Merger, MergerState, with_pseudonyms
from roadwatch.edge.thinning import to_one_hertz
from roadwatch.models.driving.detector import Detector, DetectorState
from roadwatch.models.settings import GroupSettings
from roadwatch.models.state import Pseudonymise, State
from roadwatch.readers.speed_zones import read_zones
from roadwatch.store.outbox.batch import OutboxBatch
from roadwatch.telemetry.cleaning import clean
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.events import Alert
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.wire import FEED_PREFIX

_NOTHING = Readings.concat([])


class FeedPipeline:
    """Forwards many devices' readings as they are. The worker runs the detectors."""

    def process(self, arrived: dict[str, Readings], *, flush: bool = False) -> OutboxBatch:
        return OutboxBatch(Readings.concat(list(arrived.values())))

    def early_warnings(self) -> list[Alert]:
        return []

    def interrupt(self, *, went_back: bool) -> OutboxBatch:
        return OutboxBatch(_NOTHING)

    def finish(self) -> OutboxBatch:
        return OutboxBatch(_NOTHING, final=True)

    def snapshot(self) -> None:
        """A feed has no state."""


class DevicePipelineState(State):
    merger: MergerState
    detector: DetectorState
    is_vehicle: bool
    unfinished: Readings  # the samples of the last second

    def forget_driver(self, pseudonymise: Pseudonymise) -> None:
        super().forget_driver(pseudonymise)
        self.unfinished = with_pseudonyms(self.unfinished, pseudonymise)


class DevicePipeline:
    """One device. If it is a vehicle, the detectors see every sample, and the worker one reading a second."""

    def __init__(self, group: str, device: str, settings: GroupSettings, sources: Sequence[str]) -> None:
        self._device, self._sources = device, sources
        self._new_detector = partial(
            Detector,
            group,
            settings.driving,
            settings.speed_unit,
            read_zones(settings.driving.zones, settings.speed_unit),
        )
        self._merger, self._detector = Merger(sources), self._new_detector()
        self._is_vehicle = False
        self._unfinished = _NOTHING

    def process(self, arrived: dict[str, Readings], *, flush: bool = False) -> OutboxBatch:
        """`flush` also gives out the last second, which would otherwise wait for the next to begin."""
        for source, readings in arrived.items():
            check_device(source, readings, self._device)
        readings, _ = clean(self._merger.merge(arrived, flush=flush))
        self._is_vehicle = self._is_vehicle or bool(readings.has_any("vehicle").any())
        if not self._is_vehicle:
            return OutboxBatch(readings)
        alerts = self._detector.process(readings) if len(readings) else []
        seconds, self._unfinished = to_one_hertz(Readings.concat([self._unfinished, readings]), flush=flush)
        return OutboxBatch(seconds, alerts, detected=True)

    def early_warnings(self) -> list[Alert]:
        return self._detector.early_warnings()

    def interrupt(self, *, went_back: bool) -> OutboxBatch:
        """The clock has stepped. Gives out all that it dated before, and ends the open episodes."""
        batch = self.process({}, flush=True)
        batch = replace(batch, alerts=batch.alerts + self._detector.finish())
        self._merger = Merger(self._sources)
        if went_back:  # the detectors would take the next readings for shuffled ones, and ignore them
            self._detector = self._new_detector()
        return batch

    def finish(self) -> OutboxBatch:
        """Call it after a flush."""
        return OutboxBatch(_NOTHING, self._detector.finish(), self._is_vehicle, final=True)

    def snapshot(self) -> DevicePipelineState:
        merger, detector = self._merger.snapshot(), self._detector.snapshot()
        return DevicePipelineState(merger, detector, self._is_vehicle, self._unfinished)

    def restore(self, state: DevicePipelineState) -> None:
        self._merger.restore(state.merger)
        self._detector.restore(state.detector)
        self._is_vehicle, self._unfinished = state.is_vehicle, state.unfinished


def check_device(source: str, readings: Readings, device: str) -> None:
    if len(others := readings.device[readings.device != device]):
        raise InputError(
            f"{source} has readings of {others[0]}, which {device} may not send. "
            f"Leave out --device, or send them as a feed with --device {FEED_PREFIX}{device}"
        )
