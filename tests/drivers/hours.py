"""Simulated drivers' hours with chosen rates of alerts, for the tests and the benchmark of selection and the gate."""

import numpy as np

from roadwatch.models.driving.risk_trees.hours import NOT_DRIVING, PastHour
from roadwatch.models.driving.risk_trees.periods import Calendar
from tests.drivers.habits import DAY_S, MONDAY, SETTINGS

CALENDAR = Calendar(SETTINGS)
KINDS = ("harsh_braking", "harsh_cornering", "speeding")


def no_habit(hour):
    return 0


def in_the_evening(hour):
    return 2 * (hour.when.clock >= 17)


def mornings_at_the_docks(hour):
    return 8 * (hour.when.clock < 12 and "docks" in hour.areas)


def simulated_hours(habit, seed, days=40, rate=0.3, bursts=False):
    """Six hours a day, some of them short. Each kind comes `rate` times an hour, and `habit` adds harsh braking."""
    random, hours = np.random.default_rng(seed), []
    for day in range(days):
        mood = random.gamma(0.5, 2, len(KINDS)) if bursts else np.ones(len(KINDS))
        for clock in sorted(random.choice(range(6, 22), 6, replace=False).tolist()):
            when, stints = CALENDAR.hour(MONDAY + day * DAY_S + clock * 3600), int(random.choice([3, 12, 12]))
            speeds = random.normal(random.uniform(25, 90), 10, stints).clip(0, 129)
            hour = PastHour(
                when,
                hours[-1].label if hours and when.start - hours[-1].when.start == 3600 else NOT_DRIVING,
                stint_count=stints,
                readings=stints,
                speed_sum=float(speeds.sum()),
                top_speed=float(speeds.max()),
                speed_counts=tuple(np.bincount((speeds // 10).astype(int), minlength=13).tolist()),
                hours_driven=stints / 12 * int(random.integers(1, 4)),
                areas={str(random.choice(["docks", "centre", "ring road"])): 1},
            )
            counts = random.poisson((rate * mood + [habit(hour), 0, 0]) * stints / 12)
            hour.alerts = {kind: count for kind, count in zip(KINDS, counts.tolist(), strict=True) if count}
            hours.append(hour)
    return hours
