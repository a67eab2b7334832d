"""What the tests of a vehicle's motion share: sampling rates, broken sensors and allowances."""

import numpy as np
import pytest

from tests.driving.drives import changed, watch
from tests.driving.journeys import between

RATES = pytest.mark.parametrize("every", [0.2, 1, 10, 60])
SLOW_RATES = pytest.mark.parametrize("every", [1, 10, 60])
POSITIONS = ("lat", "lon")
OFF = False


def seen_in(readings):
    return watch(readings, speed_limit=80)


def faults(seen):
    return [(alert.detail, alert.evidence["cause"]) for alert in seen.alerts if alert.kind == "sensor_fault"]


def about(km, every=1, speed=60):
    """A reading's worth of distance can fall on either side of a change."""
    return pytest.approx(km, abs=0.15 + 0.02 * km + every * speed / 3600)


def scaled(readings, field, factor):
    return readings.with_columns({field: readings.column(field) * factor})


def frozen(readings, start, end, *fields):
    rows = between(readings, start, end)
    last = np.argmax(rows) - 1
    return changed(readings, rows, **{field: readings.column(field)[last] for field in fields})
