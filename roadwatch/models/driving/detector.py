"""The driving detectors as plain Python, for the agent."""

from collections.abc import Iterable, Sequence

from roadwatch.models.driving.inputs import MAX_VEHICLES, Names, as_rows, thresholds_of, tuning_of
from roadwatch.models.driving.records import freeze, thaw
from roadwatch.models.driving.reporter import Reporter, ReporterState
from roadwatch.models.driving.settings import DrivingSettings
from roadwatch.models.driving.state import SPEEDING, Row, Vehicle
from roadwatch.models.driving.step import accepts_time, close_episodes, pass_on_alarms, step, undo_rollover
from roadwatch.models.driving.stored_vehicles import StoredVehicles
from roadwatch.models.driving.zones import index_zones
from roadwatch.models.state import State
from roadwatch.telemetry.events import Alert
from roadwatch.telemetry.lists import Zone
from roadwatch.telemetry.readings import Readings


class DetectorState(State):
    vehicles: StoredVehicles
    reporter: ReporterState


class Detector:
    """Finds manoeuvres, speeding and the duration rules' episodes, and passes on a device's own alerts.

    An episode is given out as soon as it is certain, and again when it ends. The alerts do not depend on how the
    readings are cut into calls, and they are the ones that the worker would find in the same readings.

    >>> detector = Detector("fleet", DrivingSettings())
    >>> [alert.message for alert in detector.process(Readings.of(range(5), "van-1", speed=[60, 60, 60, 42, 24]))]
    ['Harsh braking: 0.51 g']
    """

    def __init__(
        self, group: str, settings: DrivingSettings, speed_unit: str = "km/h", zones: Sequence[Zone] = ()
    ) -> None:
        self._settings, self._tuning = settings, tuning_of(settings)
        self._names = Names()
        self._zones = index_zones(zones, self._names)
        self._reporter = Reporter(group, settings, speed_unit, self._names)
        self._devices = Names(limit=MAX_VEHICLES)
        self._vehicles: list[Vehicle] = []
        self._found: list[Alert] = []
        self._number, self._row = 0, Row()

    def process(self, readings: Readings) -> list[Alert]:
        rows = as_rows(readings, self._names)
        rows["device"] = self._devices.numbers(readings.device)
        for device in self._devices.texts[len(self._vehicles) :]:
            self._vehicles.append(Vehicle(thresholds=thresholds_of(device, self._settings)))
        for values in rows[rows["device"] >= 0].tolist():
            row = self._row = Row(*values)
            self._number, vehicle = row.device, self._vehicles[row.device]
            undo_rollover(row, vehicle.time)
            if accepts_time(vehicle, row, self._tuning):
                step(vehicle, row, self._tuning, self._zones, self._take)
            else:
                pass_on_alarms(vehicle, row, row.alarm == SPEEDING, self._take)
        return self._hand_over()

    def finish(self, devices: Iterable[str] | None = None) -> list[Alert]:
        """End the open episodes of these devices, or of all."""
        for device in self._devices.texts if devices is None else devices:
            if device in self._devices:
                self._number = self._devices[device]
                close_episodes(self._vehicles[self._number], self._tuning, self._take)
        return self._hand_over()

    def snapshot(self) -> DetectorState:
        vehicles = StoredVehicles.of(freeze(Vehicle, self._vehicles), self._devices, self._names)
        return DetectorState(vehicles, self._reporter.snapshot())

    def restore(self, state: DetectorState) -> None:
        records = state.vehicles.load(Vehicle, self._names)
        self._reporter.restore(state.reporter, records)
        self._devices = Names(state.vehicles.devices, MAX_VEHICLES)
        self._vehicles = [thaw(Vehicle, values) for values in records.tolist()]
        for device, vehicle in zip(self._devices.texts, self._vehicles, strict=True):
            vehicle.thresholds = thresholds_of(device, self._settings)

    def _take(self, signal: int, subject: int, vehicle: Vehicle) -> None:
        device = self._devices.texts[self._number]
        self._found.append(self._reporter.alert(signal, subject, self._number, device, vehicle, vars(self._row)))

    def _hand_over(self) -> list[Alert]:
        found, self._found = self._reporter.take_pending_ends() + self._found, []
        return [alert for alert in found if self._reporter.is_news(alert)]
