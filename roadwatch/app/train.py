"""Runs the trainers on a recording, and makes their bundles live."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from roadwatch.app.arguments import Inputs
from roadwatch.app.recordings import Recording, replayed
from roadwatch.app.replay import load_inputs
from roadwatch.models.bundle import REPORT_FILE, Bundle, BundleKind
from roadwatch.progress import progress
from roadwatch.settings import Settings
from roadwatch.store.bundles import Bundles
from roadwatch.store.privacy import ERASURES_FILE, Privacy
from roadwatch.stream.replay import Replay
from roadwatch.telemetry.events import Alert, Trip
from roadwatch.telemetry.readings import Readings


class Promotion(NamedTuple):
    bundle: Bundle
    folder: Path
    groups_with_own: list[str]  # for a bundle that is live for all groups: those that keep their own instead
    report: Path | None


def train_and_promote(settings: Settings, kind: BundleKind, inputs: Inputs, group: str | None) -> Promotion:
    """Fit a bundle on a recording, and make it live for `group`, or for all groups if that is None."""
    recording, _ = load_inputs(settings, inputs)
    if kind == "drivers":
        recording = recording.on_road_map(settings.data, inputs.osm)
    privacy = Privacy(settings.data) if (settings.data / ERASURES_FILE).exists() else None
    groups = {erasure.group for erasure in privacy.erasures if group in (None, erasure.group)} if privacy else ()

    def is_erased(event: Alert | Trip) -> bool:
        return privacy is not None and any(privacy.is_erased(replace(event, group=each)) for each in groups)

    return promote(fit(kind, recording, inputs.group, is_erased), settings.models_folder, group)


def fit(
    kind: BundleKind, recording: Recording, group: str, is_erased: Callable[[Alert | Trip], bool] = lambda _: False
) -> Bundle:
    if kind == "pavement":
        from roadwatch.trainer.pavement import training as pavement

        return pavement.train(recording.readings, recording.resolved.settings)
    from roadwatch.stream.fleet.history import stints_of
    from roadwatch.trainer.drivers import training as drivers
    from roadwatch.trainer.drivers.outlines import TripOutline, within_trips

    # The trees learn from the same alerts that the worker would have raised.
    replay = Replay(group, recording.resolved)
    readings: list[Readings] = []
    alerts: dict[str, Alert] = {}
    trips: dict[str, Trip] = {}
    for out in replayed(replay, recording):
        readings += out.readings
        alerts |= {event.id: event for event in out.events if isinstance(event, Alert) and not is_erased(event)}
        trips |= {event.id: event for event in out.events if isinstance(event, Trip) and not is_erased(event)}
    with progress("Summing up each driver's hours", None):
        outlines = [TripOutline.of(trip, trip.driver) for trip in trips.values()]
        stints = list(within_trips(stints_of(Readings.concat(readings), recording.resolved), outlines))
    return drivers.train(stints, list(alerts.values()), list(trips.values()), recording.resolved.settings)


def promote(bundle: Bundle, models: Path, group: str | None) -> Promotion:
    store = Bundles(models)
    folder = store.promote(bundle, group)
    own = [] if group else [name for name in store.groups(bundle.kind) if store.history(bundle.kind, name)]
    return Promotion(bundle, folder, own, folder / REPORT_FILE if REPORT_FILE in bundle.files else None)
