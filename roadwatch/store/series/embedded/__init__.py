"""The series store in one SQLite file. New readings wait in `buffer`, and are then compressed into `blocks`."""

from roadwatch.store.series.embedded.store import EmbeddedSeries

__all__ = ["EmbeddedSeries"]
