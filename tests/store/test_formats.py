"""What the first release stored must open in this one. The data is simulated.

`format-1.zip` is a backup that also holds an outbox. Each group has a snapshot with an open alert and an input
since, and the queues hold that input's outputs. A failure here calls for a migration, not for a new file.
"""

from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
import pytest

from roadwatch.broker.events import EventBatch
from roadwatch.models.driving.risk_trees.trees import FleetTrees
from roadwatch.models.settings import ResolvedSettings
from roadwatch.store.backups import DATA, MODELS, unpacked
from roadwatch.store.bundles import Bundles
from roadwatch.store.journal import JOURNAL_FILE, Journal
from roadwatch.store.outbox.outbox import Outbox
from roadwatch.store.packing import unpack
from roadwatch.store.privacy import Privacy
from roadwatch.store.series import open_series
from roadwatch.store.settings import StoreSettings
from roadwatch.stream.bundle_cache import BundleCache
from roadwatch.stream.inputs import Finished
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.stream.recovery import StateLog
from roadwatch.stream.series_writer import SeriesWriter
from roadwatch.telemetry.events import Alert, Trip
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.wire import BACKLOG, LIVE, Batch

START = 1_768_316_400


def road(first, last):
    step = np.arange(first, last)
    return Readings.of(
        START + step * 600, "s", surface_temp=-2 - step % 7 / 10, air_temp=-1 - step % 5 / 10, surface_state="wet"
    )


def speeding(first, last):
    second = np.arange(first, last)
    return Readings.of(START + second, "v", speed=90 + second % 3, speed_limit=second * 0 + 50, driver="driver-01")


def recovered(stored, group):
    log = StateLog(group, Journal(stored / DATA / JOURNAL_FILE))
    return log.recover(ResolvedSettings, BundleCache(Bundles(stored / MODELS)).load)


@pytest.fixture
def stored(tmp_path):
    with unpacked(Path(__file__).with_name("format-1.zip"), tmp_path) as (_, folder):
        yield folder


def test_the_journals_state_goes_on_with_its_open_episodes(stored):
    journal = Journal(stored / DATA / JOURNAL_FILE)
    queued = [msgspec.json.decode(body, type=EventBatch) for _, body in journal.waiting("console", limit=9)]
    opened = {
        event.kind: event.id for event_batch in queued for event in event_batch.events if isinstance(event, Alert)
    }
    out = Outputs()
    recovered(stored, "vans").apply(Finished(START + 200, ["v"]), out)
    recovered(stored, "roads").apply(Arrivals.on_time(road(24, 36)), out)
    alerts = [event for event in out.events if isinstance(event, Alert)]
    assert opened.keys() == {"icing", "speeding"}
    assert {alert.id for alert in alerts} <= set(opened.values())
    assert [(alert.id, alert.end.timestamp()) for alert in alerts if alert.end] == [(opened["speeding"], START + 199)]
    assert [event.driving_s for event in out.events if isinstance(event, Trip)] == [199]


def test_the_series_open_and_take_what_waited_in_the_journal(stored):
    with closing(open_series(StoreSettings(), stored / DATA)) as series:
        privacy = Privacy(stored / DATA)
        SeriesWriter(Journal(stored / DATA / JOURNAL_FILE), series, privacy, 400).write_some()
        driven = Readings.concat(list(series.readings("vans")))
        assert driven.column("speed").tolist() == speeding(0, 200).column("speed").tolist()
        assert set(driven.column("driver")) == {privacy.key("vans", "driver-01")}
        assert [alert.kind for alert in series.alerts("roads")] == ["icing"]
        assert {len(forecast.surface_temp) for forecast in series.forecasts("roads")} == {24}


def test_the_outbox_gives_its_batch(stored):
    outbox = Outbox(stored / DATA / "outbox.sqlite", "vans", "v", 1e8)
    ((_, body),) = outbox.batches(LIVE, 0, 9) + outbox.batches(BACKLOG, 0, 9)
    assert msgspec.json.decode(body, type=Batch).time == speeding(200, 230).time.tolist()
    assert unpack(outbox.state()) == {"place": 230}


def test_the_bundle_gives_its_trees(stored):
    assert FleetTrees.from_bundle(Bundles(stored / MODELS).live("drivers", "vans")).fleet
