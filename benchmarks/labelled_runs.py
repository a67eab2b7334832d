"""The runs labelled by Ferreira Junior et al. and by Saboor Ahmed, and other sensors' versions of them."""

import runpy
from typing import NamedTuple

import msgspec
import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d
from scipy.spatial.transform import Rotation

from roadwatch.models.driving.state import G
from roadwatch.telemetry.readings import Readings
from tests.driving.drives import acceleration, detect, with_acceleration
from tests.driving.phones import sample_times

SETS = "ferreira", "saboor"


class Run(NamedTuple):
    set: str
    readings: Readings
    labels: list[tuple[float, float]]


class LabelledRuns:
    def __init__(self, data):
        self._scorer = runpy.run_path(str(data.parent / "tools" / "score_manoeuvres.py"))
        self.runs = [Run(name, Readings.of(**frame), labels) for name, (frame, labels) in self._scorer["runs"]()]
        self.sets = np.array([run.set for run in self.runs])

    def counts(self, change=lambda readings, random: readings):
        """The labels, detections and hits of each run."""
        rows = []
        for seed, run in enumerate(self.runs):
            alerts = msgspec.to_builtins(detect(change(run.readings, np.random.default_rng(seed))).alerts)
            found = self._scorer["detections"](alerts, run.readings.device[0])
            rows.append((len(run.labels), len(found), self._scorer["hits"](found, run.labels)))
        return np.array(rows)

    def f1(self, counts, kept=slice(None)):
        """Of each set, over the runs that are kept."""
        totals = (counts[kept][self.sets[kept] == name].sum(axis=0) for name in SETS)
        return np.array([2 * hits / (labels + detections) for labels, detections, hits in totals])

    def vibration(self, name):
        """A function that gives a set's real vibration in g at any times, from the stretches with no manoeuvre."""
        parts, paces = [], []
        for run in (run for run in self.runs if run.set == name):
            time, values = run.readings.time, acceleration(run.readings).T / G
            paces.append(np.median(np.diff(time)))
            unlabelled = np.ones(len(time), bool)
            for start, end in run.labels:
                unlabelled &= (time < start - 2) | (time > end + 2)
            # Both sets have manoeuvres with no label too.
            slow = gaussian_filter1d(values - np.median(values, axis=0), 0.3 / paces[-1], axis=0)
            unlabelled &= ~maximum_filter1d(np.hypot(slow[:, 0], slow[:, 1]) > 0.25, round(4 / paces[-1]))
            parts.append((values - gaussian_filter1d(values, 0.5 / paces[-1], axis=0))[unlabelled])
        values, pace = np.concatenate(parts), np.median(paces)
        return lambda times: values[(times / pace).astype(int) % len(values)]


def turned(readings, rotation, gravity=True):
    """The labelled runs lack gravity."""
    return with_acceleration(readings, rotation.apply(acceleration(readings).T + np.array([0, 0, G * gravity])).T)


def resampled(readings, hertz, random):
    times = readings.time[0] + sample_times(np.ptp(readings.time), hertz, 0.3, random)
    columns = {name: np.interp(times, readings.time, column) for name, column in readings.columns.items()}
    return Readings.of(times, readings.device[0], **columns)


def biased(readings, size, random):
    return with_acceleration(
        readings, acceleration(readings) + size * G * Rotation.random(rng=random).as_matrix()[:, :1]
    )


CHANGES = {
    "turned any way": lambda readings, random: turned(readings, Rotation.random(rng=random), gravity=False),
    "turned, with gravity": lambda readings, random: turned(readings, Rotation.random(rng=random)),
    "with a bias of 0.1 g": lambda readings, random: biased(readings, 0.1, random),
    **{
        f"at {hertz} Hz with jitter": lambda readings, random, hertz=hertz: resampled(readings, hertz, random)
        for hertz in (10, 25, 100)
    },
}
