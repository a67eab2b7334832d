"""A simulated fleet with planted habits, and the fleet's monitor run over it."""

from datetime import datetime

import numpy as np

from roadwatch.models.settings import GroupSettings
from roadwatch.store.group_settings import resolve
from roadwatch.stream.fleet.history import stints_of
from roadwatch.stream.fleet.monitor import FleetMonitor
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.telemetry.events import Alert, Trip
from roadwatch.telemetry.readings import Readings
from roadwatch.trainer.drivers.training import train

SETTINGS = GroupSettings(timezone="Asia/Kolkata")
MONDAY = datetime(2024, 2, 5, tzinfo=SETTINGS.timezone).timestamp()
DAY_S = 86_400


def rushed(day, hour, speed, random):
    return ["HMW"] * 3 if hour < 9 and random.random() < 0.95 else []


def fast(day, hour, speed, random):
    return ["LDWL"] * 2 if speed > 55 else ["PCW"] * 2


def hurried(day, hour, speed, random):
    return ["harsh_braking"] if speed > 75 else []


def aimless(day, hour, speed, random):
    return random.choice(["FCW", "PCW", "HMW"], 1).tolist()


def drive(device, habit, days, driver=None, seed=0):
    """Trips of 40 minutes at 07:00, 08:00, 11:00, 14:00 and 18:00, with a reading every 20 s."""
    random, parts = np.random.default_rng(seed), []
    for day in days:
        for hour in (7, 8, 11, 14, 18):
            speed = float(random.choice([30, 40, 70, 80]))
            kinds = habit(day, hour, speed, random)
            time = MONDAY + day * DAY_S + hour * 3600 + np.arange(120) * 20.0
            parts.append(Readings.of(time, device, speed=speed + random.uniform(-2, 2, 120), driver=driver))
            if kinds:
                when = time[0] + 1205 + 20 * np.arange(len(kinds))
                field = "alarm" if kinds == ["harsh_braking"] else "adas_alert"
                parts.append(Readings.of(when, device, speed=speed, driver=driver, **{field: kinds}))
    return Readings.concat(parts).in_time_order()


def together(*recordings):
    return Readings.concat(recordings).in_time_order()


def watch(readings, bundle=None, settings=SETTINGS):
    monitor, out = FleetMonitor("vans", resolve(settings)), Outputs()
    monitor.install(bundle, out)
    monitor.process(Arrivals.on_time(readings), out)
    monitor.finish(sorted(set(readings.device)), out)
    return out.events


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]


def trained(readings, settings=SETTINGS):
    events = watch(readings, settings=settings)
    return train(stints_of(readings, resolve(settings)), only(Alert, events), only(Trip, events), settings)
