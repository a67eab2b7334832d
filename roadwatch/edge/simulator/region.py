"""Where and when the simulation takes place. Positions in it are complex numbers: metres north + 1j * metres east."""

import numpy as np
from numpy.typing import NDArray

from roadwatch.telemetry.readings import Floats
from roadwatch.telemetry.units import METRES_PER_DEGREE

Points = NDArray[np.complex128]

LAT, LON = 55.0, 24.0
DUSK = 1_768_316_400.0  # 2026-01-13 15:00 UTC, just after sunset there: the rain has passed and the sky clears


def scattered(count: int, radius: float, random: np.random.Generator) -> Points:
    """Points spread evenly over a disc."""
    points: Points = radius * np.sqrt(random.random(count)) * np.exp(2j * np.pi * random.random(count))
    return points


def degrees(points: Points) -> tuple[Floats, Floats]:
    lat = LAT + points.real / METRES_PER_DEGREE
    lon = LON + points.imag / (METRES_PER_DEGREE * np.cos(np.radians(LAT)))
    return lat.round(6), lon.round(6)
