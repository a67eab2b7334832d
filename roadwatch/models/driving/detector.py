"""The driving detectors as plain Python, for the agent."""

from collections.abc import Sequence

from roadwatch.models.driving import manoeuvres
from roadwatch.models.driving.device_alarms import pass_on_alarms
from roadwatch.models.driving.inputs import MAX_VEHICLES, Names, as_rows, profile_of, tuning_of
from roadwatch.models.driving.kinds import Wording
from roadwatch.models.driving.reconcile import LookUps, correct_rollover, reconcile_time
from roadwatch.models.driving.records import from_record, to_records
from roadwatch.models.driving.reporter import Reporter, ReporterState
from roadwatch.models.driving.settings import DrivingSettings
from roadwatch.models.driving.state import NOBODY, Row, Signal, Vehicle
from roadwatch.models.driving.step import close_episodes, step
from roadwatch.models.driving.stored_vehicles import StoredVehicles
from roadwatch.models.driving.zones import index_zones
from roadwatch.models.state import State
from roadwatch.telemetry.events import Alert
from roadwatch.telemetry.lists import Roster, Zone
from roadwatch.telemetry.readings import Readings

_NO_ROSTER = Roster()  # the worker adds the rostered drivers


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
        self._settings, self._names, self._devices = settings, Names(), Names(MAX_VEHICLES)
        zone_index, shift_drivers = index_zones(zones, self._names), self._names.numbers(_NO_ROSTER.drivers)
        self._look_ups = LookUps(tuning_of(settings), zone_index, _NO_ROSTER.shifts, shift_drivers)
        self._wording = Wording(settings, speed_unit, self._names)
        self._reporter = Reporter(group, self._wording)
        self._vehicles: list[Vehicle] = []
        self._found: list[Alert] = []
        self._row = Row()

    def process(self, readings: Readings) -> list[Alert]:
        rows = as_rows(readings, self._names)
        rows["device"] = self._devices.numbers(readings.device)
        while len(self._vehicles) < len(self._devices.texts):
            self._enrol(Vehicle())
        for values in rows.tolist():
            row = self._row = Row(*values)
            if row.device == NOBODY:  # past the limit
                continue
            vehicle = self._vehicles[row.device]
            correct_rollover(vehicle, row)
            if reconcile_time(vehicle, row, self._look_ups):
                step(vehicle, row, self._look_ups, self._take)
            else:
                pass_on_alarms(vehicle, row, self._take)
        return self._hand_over()

    def early_warnings(self) -> list[Alert]:
        """For the cab only: hard manoeuvres that wait for another sensor. One that is confirmed keeps its id."""
        return [
            self._reporter.complete(
                manoeuvres.describe(vehicle, 0, self._wording), self._devices.texts[vehicle.number], vehicle, False
            )
            for vehicle in self._vehicles
            if manoeuvres.awaits_confirmation(vehicle)
        ]

    def finish(self) -> list[Alert]:
        """End the open episodes."""
        for vehicle in self._vehicles:
            close_episodes(vehicle, self._look_ups.tuning, self._take)
        return self._hand_over()

    def snapshot(self) -> DetectorState:
        vehicles = StoredVehicles.of(to_records(Vehicle, self._vehicles), self._devices, self._names)
        return DetectorState(vehicles, self._reporter.snapshot())

    def restore(self, state: DetectorState) -> None:
        records = state.vehicles.load(Vehicle, self._names)
        self._reporter.restore(state.reporter, records)
        self._devices.numbers(state.vehicles.devices)
        for values in records.tolist():
            self._enrol(from_record(Vehicle, values))

    def _enrol(self, vehicle: Vehicle) -> None:
        vehicle.number = len(self._vehicles)
        vehicle.profile = profile_of(self._devices.texts[vehicle.number], self._settings, _NO_ROSTER)
        self._vehicles.append(vehicle)

    def _take(self, signal: Signal, vehicle: Vehicle, subject: int, ended: bool) -> None:
        device = self._devices.texts[vehicle.number]
        self._found.append(self._reporter.alert(signal, vehicle, subject, ended, device, vars(self._row)))

    def _hand_over(self) -> list[Alert]:
        found, self._found = self._reporter.take_pending_ends() + self._found, []
        return [alert for alert in found if self._reporter.is_news(alert)]
