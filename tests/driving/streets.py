"""Simulated road maps, and drives on them. Places are metres east and north of `drives.LAT, LON`."""

import numpy as np
from scipy.signal import lfilter

from roadwatch.models.settings import GroupSettings
from roadwatch.store.group_settings import resolve, with_road_map
from roadwatch.stream.fleet.monitor import FleetMonitor
from roadwatch.stream.monitor import Outputs
from roadwatch.telemetry.readings import Readings
from tests.driving.drives import LAT, LON, START, Seen, arriving, place
from tests.roads.maps import Way, write_osm


def street(points, name=None, limit=None, kind="primary", **tags):
    given = {"highway": kind, "name": name, "maxspeed": limit, **tags}
    return Way(0, points, {key: str(value) for key, value in given.items() if value})


def write_streets(path, streets):
    """Way ids count from 101."""
    return write_osm(path, [way._replace(id=number) for number, way in enumerate(streets, 101)], (LAT, LON))


def along(points, speed, every=1, device="van", start=START, seed=None, **columns):
    """At a steady speed. With a `seed`, positions wander by 6 m and now and then leap by 25 m, and headings by 8°."""
    line = np.array([complex(*point) for point in points])
    ends = np.append(0, abs(np.diff(line)).cumsum())
    seconds = np.arange(int(ends[-1] / speed * 3.6) + 1)
    metres = seconds * speed / 3.6
    at = np.interp(metres, ends, line)
    heading = 90 - np.degrees(np.angle(np.interp(metres + 8, ends, line) - np.interp(metres - 8, ends, line)))
    if seed is not None:
        random, memory = np.random.default_rng(seed), np.exp(-1 / 30)
        wander, leaps = random.normal(size=(2, len(at))) + 1j * random.normal(size=(2, len(at)))
        at += 6 * lfilter([np.sqrt(1 - memory**2)], [1, -memory], wander)
        at += 25 * np.repeat(leaps * (random.random(len(at)) < 0.03), 8)[: len(at)]
        heading += random.normal(0, 8, len(at))
    lat, lon = place(at.imag, at.real)
    found = {"lat": lat, "lon": lon, "speed": speed, "heading": heading % 360}
    return Readings.of(start + seconds, device, **found | columns)[::every]


def mapped_monitor(osm, timezone=None, on_stint=None, **driving):
    settings = GroupSettings(osm=osm, driving=driving, **{"timezone": timezone} if timezone else {})
    return FleetMonitor("fleet", with_road_map(resolve(settings), osm.parent), on_stint)


def watch_on(osm, readings, *notices, **driving):
    """Through the worker's monitor, to the end."""
    fleet, out = mapped_monitor(osm, **driving), Outputs()
    for notice in notices:
        fleet.inform(notice, readings.time[0], out)
    fleet.process(arriving(readings), out)
    fleet.finish(sorted(set(readings.device)), out)
    return Seen(out.events)


def tempting_roads(seed, km=20):
    """A winding main road with a limit of 90, and its streets, which all have lower limits that it could be held to.

    Each kilometre has a parallel street 10 to 30 m away, and a flyover: square, oblique, or along the road itself.
    Every fifth kilometre of the main road has no limit tagged.
    """
    random = np.random.default_rng(seed)
    main = [(round(150 * np.sin(north / 700), 1), north) for north in range(0, 1000 * km + 1, 50)]
    streets = []
    for number in range(km):
        stretch = main[20 * number : 20 * number + 21]
        streets.append(street(stretch, "Main Road", None if number % 5 == 4 else 90))
        aside = random.uniform(10, 30) * random.choice([-1, 1])
        beside = [(east + aside, north) for east, north in stretch[2:-2]]
        streets.append(street([stretch[1], *beside, stretch[-2]], "Side Street", 30, "residential"))
        if number % 3 == 2:
            over = [(east + 2, north) for east, north in stretch[4:-4]]
            over = [(over[0][0] - 200, over[0][1] - 200), *over, (over[-1][0] + 200, over[-1][1] + 200)]
        else:
            (east, north), angle = stretch[10], np.radians(random.uniform(8, 20) if number % 3 else 90)
            over = [(east + side * np.sin(angle), north + side * np.cos(angle)) for side in (-400, 400)]
        streets.append(street(over, "Flyover", 40, "secondary", bridge="yes", layer=1))
    return main, streets


def fleet_along(line, speed, hours, every, seed):
    """Noisy drives from end to end, in both directions, for at least this long in all."""
    drives = []
    while sum(map(len, drives)) * every < hours * 3600:
        number = len(drives)
        way = line[:: -1 if number % 2 else 1]
        drives.append(along(way, speed, every, f"van-{number}", seed=[seed, every, number]))
    return Readings.concat(drives).in_time_order()
