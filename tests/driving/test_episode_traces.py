"""The evidence of a long episode reaches its peak and its end, in the worker and in an agent."""

import numpy as np
import pytest

from roadwatch.models.driving.detector import Detector
from roadwatch.models.driving.settings import DrivingSettings
from roadwatch.telemetry.readings import Readings
from tests.driving.drives import START, watch


@pytest.mark.parametrize(("seconds", "every"), [(40, 1), (600, 1), (600, 0.1), (600, 10)])
def test_a_speeding_trace_has_the_opening_the_peak_and_the_end(seconds, every):
    time = np.arange(0, seconds + 120, every)
    speed = np.interp(time, [20, 30, 30 + seconds / 2, 30 + seconds, 40 + seconds], [45, 60, 97, 60, 45])
    readings, agent = Readings.of(START + time, "van", speed=speed), Detector("fleet", DrivingSettings(speed_limit=50))
    for alert in (watch(readings, speed_limit=50).alerts[-1], agent.process(readings)[-1]):
        evidence, trace = alert.evidence, alert.evidence["trace"]
        assert trace["t"] == sorted(set(trace["t"])) and trace["t"][0] <= 0 < evidence["duration_s"] <= trace["t"][-1]
        assert (
            trace["speed"][trace["t"].index(evidence["peak_after_s"])] == evidence["peak"] == pytest.approx(97, abs=1)
        )
        assert len(trace["t"]) == len(trace["speed"]) < 250
