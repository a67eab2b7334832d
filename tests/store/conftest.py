from types import SimpleNamespace

import pytest

from roadwatch.store import disk, retention
from roadwatch.store.journal import Changes, Journal
from roadwatch.store.privacy import Privacy
from roadwatch.store.series import open_series
from roadwatch.store.settings import StoreSettings
from roadwatch.stream import series_writer
from roadwatch.stream.monitor import Outputs


class Clocks:
    """`true` is the real time, and the wall clock is ahead of it by `error`."""

    def __init__(self):
        self.true, self.error, self.booted = 1_800_000_000.0, 0.0, 1_799_990_000.0

    def time(self):
        return self.true + self.error

    def monotonic(self):
        return self.true - self.booted


@pytest.fixture
def clocks(monkeypatch):
    clocks = Clocks()
    for module in (disk, retention, series_writer):
        monkeypatch.setattr(module, "time", clocks)
    return clocks


@pytest.fixture
def writing(tmp_path, clocks):
    """A journal and its series writer. `start` is also a restart."""

    def stop():
        if site.series:
            site.journal.commit(Changes())
            site.journal.close()
            site.series.close()
        site.series = None

    def start(retention_days=400, influx=None, **options):
        stop()
        journal = site.journal = Journal(tmp_path / "journal.sqlite")
        site.series = open_series(StoreSettings(influx=influx), tmp_path)
        site.writer = series_writer.SeriesWriter(journal, site.series, Privacy(tmp_path), retention_days, **options)
        return site

    def send(readings, *events, group="g"):
        out = Outputs()
        out.readings.append(readings)
        out.events += events
        site.journal.commit(Changes(queued=[("series", series_writer.series_item(group, out))]))
        run(1)

    def run(seconds):
        clocks.true += seconds
        site.writer.do_what_is_due()

    def count(group="g"):
        return sum(map(len, site.series.readings(group)))

    site = SimpleNamespace(series=None, start=start, stop=stop, send=send, run=run, count=count)
    yield site
    stop()
