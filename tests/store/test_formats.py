"""What the first release stored must open in this one. The data is simulated.

`format-1.zip` is a backup that also holds an outbox. Once it is released, a failure here calls for a migration, not
for a new file. `python -m tests.store.test_formats FOLDER` writes a backup of today's formats, to keep beside it.
"""

import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
import pytest

from roadwatch.broker.events import EventBatch, event_batches
from roadwatch.models.driving.risk_trees.trees import FleetTrees
from roadwatch.models.settings import GroupSettings
from roadwatch.store.backups import DATA, MODELS, back_up, unpacked
from roadwatch.store.bundles import Bundles
from roadwatch.store.journal import JOURNAL_FILE, Changes, Journal
from roadwatch.store.outbox.batch import OutboxBatch
from roadwatch.store.outbox.outbox import Outbox
from roadwatch.store.privacy import Privacy
from roadwatch.store.series import open_series
from roadwatch.store.settings import StoreSettings
from roadwatch.stream.inputs import Finished
from roadwatch.stream.ledger import Ledger
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.stream.outlets import for_console, mqtt_items
from roadwatch.stream.series_writer import SeriesWriter, series_item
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


def ledger_of(journal, models):
    return Ledger(journal, lambda _: GroupSettings(), Bundles(models))


def write_todays_formats(folder):
    """Each group has a snapshot with an open alert and an input since; the queues hold the second input's outputs."""
    from roadwatch.app.recordings import Recording
    from roadwatch.app.train import fit
    from roadwatch.edge.simulator.fleet import Fleet

    with TemporaryDirectory() as scratch:
        data, models = Path(scratch, DATA), Path(scratch, MODELS)
        bundle = fit("drivers", Recording(Fleet(4, seed=3).drive(12 * 3600), {}, GroupSettings()), "vans")
        bundle.files.pop("report.html", None)
        Bundles(models).promote(bundle, "vans")
        journal = Journal(data / JOURNAL_FILE)
        ledger = ledger_of(journal, models)
        writer = SeriesWriter(journal, open_series(StoreSettings(), data), Privacy(data), 400)
        for first_half, parts in ((True, (road(0, 12), speeding(0, 100))), (False, (road(12, 24), speeding(100, 200)))):
            for group, readings in zip(("roads", "vans"), parts, strict=True):
                out, changes = Outputs(), Changes()
                ledger.apply(group, Arrivals.on_time(readings), out, changes)
                changes.queued = [("series", series_item(group, out)), *(("mqtt", m) for m in mqtt_items(out.events))]
                changes.queued += [
                    ("console", b) for b in event_batches("w", {}, for_console(out.events, behind=False), True)
                ]
                if first_half:
                    ledger.save(group, changes)
                journal.commit(changes)
            if first_half:
                writer.write_some()
        Outbox(data / "outbox.sqlite", "vans", "v", 1e8).append(OutboxBatch(speeding(200, 230)), {"place": 230})
        return back_up(data, models, None, folder)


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
    ledger, out = ledger_of(journal, stored / MODELS), Outputs()
    ledger.engines["vans"].apply(Finished(START + 200, ["v"]), out)
    ledger.engines["roads"].apply(Arrivals.on_time(road(24, 36)), out)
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
    assert outbox.state() == {"place": 230}


def test_the_bundle_gives_its_trees(stored):
    assert FleetTrees.from_bundle(Bundles(stored / MODELS).live("drivers", "vans")).fleet


if __name__ == "__main__":
    print(write_todays_formats(Path(sys.argv[1])))
