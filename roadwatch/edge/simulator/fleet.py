"""Vehicles that drive from place to place and report once a second."""

import numpy as np

from roadwatch.edge.simulator.region import DUSK, Points, degrees, scattered
from roadwatch.telemetry.readings import Floats, Mask, Readings

_LIMITS = np.array([50.0, 70.0, 90.0])  # km/h
_GEAR_FROM = np.array([0.0, 18.0, 35.0, 52.0, 72.0])  # km/h
_RPM_PER_KMH = np.array([125.0, 70.0, 47.0, 35.0, 26.0])
_BRAKING, _ACCELERATING, _CORNERING = 1, 2, 3
_ARRIVED_M = 120.0


class Fleet:
    """Each vehicle has one driver, whose `temper`, from 0 to 1, sets their pace and how often they are harsh.

    A road is a chain of stretches, each with a limit and perhaps a stop at its end. Vehicles head for `places`,
    such as a network's stations, one after another. The readings do not depend on how the drive is cut into calls.
    """

    def __init__(self, vehicles: int, *, start: float = DUSK, seed: int = 0, places: Points | None = None) -> None:
        self.time = start
        self.devices = np.array([f"van-{n + 1:02}" for n in range(vehicles)], dtype=object)
        self.drivers = np.array([f"driver-{n + 1:02}" for n in range(vehicles)], dtype=object)
        self._random = random = np.random.default_rng(seed)
        self.temper = random.permutation((np.arange(vehicles) + 0.5) / vehicles) ** 2
        self._places = scattered(200, 40_000, random) if places is None else places
        self._goal = random.choice(self._places, vehicles)
        self._heading = random.uniform(0, 2 * np.pi, vehicles)
        self._position = self._goal - random.uniform(3_000, 9_000, vehicles) * np.exp(1j * self._heading)
        self._limit, self._next_limit = random.choice(_LIMITS, (2, vehicles))
        self._stretch_left = random.uniform(300, 3_000, vehicles)
        self._pace = np.full(vehicles, 0.92)  # the share of the limit that the driver aims for on this stretch
        self._speed = self._limit / 3.6 * self._pace
        self._fuel = random.uniform(45, 95, vehicles)
        self._stops: Mask = np.zeros(vehicles, bool)
        self._fix_error: Points = np.zeros(vehicles, np.complex128)
        self._acceleration, self._bend, self._wait = np.zeros((3, vehicles))
        self._harsh_kind, self._harsh_left, self._harsh_force = np.zeros((3, vehicles))

    def drive(self, seconds: int) -> Readings:
        """The next `seconds` of driving, in time order."""
        steps = [self._step() for _ in range(seconds)]
        speed, heading, position, limit, acceleration, fuel = map(np.concatenate, zip(*steps, strict=True))
        times = np.repeat(self.time + np.arange(seconds), len(self.devices))
        self.time += seconds
        kmh = speed * 3.6
        gear = np.searchsorted(_GEAR_FROM, kmh, side="right") - 1
        lat, lon = degrees(position)
        columns = {
            "lat": lat,
            "lon": lon,
            "driver": np.tile(self.drivers, seconds),
            "speed": kmh.round(1),
            "speed_limit": limit,
            "heading": np.degrees(heading).round(1) % 360,
            "rpm": np.maximum(780, kmh * _RPM_PER_KMH[gear] + 150 * np.maximum(acceleration, 0)).round(),
            "throttle": np.clip(speed + 22 * acceleration, 0, 100).round(),
            "fuel_level": fuel.round(1),
        }
        return Readings(times, np.tile(self.devices, seconds), columns)

    def _step(self) -> tuple[Floats, Floats, Points, Floats, Floats, Floats]:
        count = len(self.devices)
        noise = self._random.standard_normal((5, count))
        self._start_next_stretches()
        self._start_harsh_manoeuvres()
        harsh = np.where(self._harsh_left > 0, self._harsh_kind, 0)
        self._harsh_left -= 1
        speed = np.maximum(self._speed + self._accelerate(harsh, noise[0]), 0)
        turn = self._steer(harsh, speed, noise[1])
        metres = (speed + self._speed) / 2
        self._position = self._position + metres * np.exp(1j * (self._heading + turn / 2))
        self._heading = self._heading + turn
        self._acceleration, self._speed = speed - self._speed, speed
        self._stretch_left -= metres
        self._fuel = np.where((self._fuel < 30) & (speed == 0), 95, self._fuel - metres / 7_000)
        self._fix_error = 0.98 * self._fix_error + 0.3 * (noise[2] + 1j * noise[3])  # a fix wanders; it does not jump
        measured = np.where(speed > 0, np.abs(speed + 0.04 * noise[4]), 0)
        fix = self._position + self._fix_error
        return measured, self._heading, fix, self._limit.copy(), self._acceleration, self._fuel

    def _start_next_stretches(self) -> None:
        self._wait -= 1
        has_stopped = (self._stretch_left < 5) & (self._speed == 0)
        ended = np.flatnonzero(np.where(self._stops, has_stopped, self._stretch_left < 0))
        if not (count := len(ended)):
            return
        random, temper = self._random, self.temper[ended]
        self._wait[ended] = np.where(self._stops[ended], random.uniform(5, 45, count), 0)
        self._limit[ended] = limit = self._next_limit[ended]
        self._next_limit[ended] = random.choice(_LIMITS, count)
        self._stretch_left[ended] = limit * random.uniform(15, 45, count)
        self._stops[ended] = random.random(count) < np.where(limit == 50, 0.6, 0.15)
        hurried = random.random(count) < 0.15 * temper
        usual = 0.86 + 0.1 * temper + random.uniform(-0.04, 0.04, count)
        self._pace[ended] = np.where(hurried, random.uniform(1.2, 1.4, count), usual)

    def _start_harsh_manoeuvres(self) -> None:
        per_hour = 0.1 + 4 * self.temper
        due = np.flatnonzero((self._random.random(len(per_hour)) < per_hour / 3600) & (self._harsh_left < -10))
        if not (count := len(due)):
            return
        fast = self._speed[due] > 11
        kind = np.where(fast, self._random.choice([_BRAKING, _BRAKING, _CORNERING], count), _ACCELERATING)
        self._harsh_kind[due], self._harsh_left[due] = kind, self._random.integers(2, 4, count)
        self._harsh_force[due] = self._random.uniform(4.2, 6.5, count) * np.where(fast, 1, 0.75)

    def _accelerate(self, harsh: Floats, noise: Floats) -> Floats:
        comfort = 1.1 + 0.6 * self.temper  # m/s²
        at_end = np.where(self._stops, 0, self._next_limit / 3.6 * 0.9)
        room = np.maximum(self._stretch_left - 2.5 * self._speed - 3, 0)
        wanted = np.minimum(self._limit / 3.6 * self._pace, np.sqrt(at_end**2 + 1.4 * comfort * room))
        halting = (wanted == 0) | (self._wait > 0)
        push = np.where(halting, -comfort, np.clip((wanted - self._speed) / 3 + 0.12 * noise, -comfort, comfort))
        gentle = 0.3 * np.clip(self._acceleration, -comfort, comfort) + 0.7 * push
        return np.select([harsh == _BRAKING, harsh == _ACCELERATING], [-self._harsh_force, self._harsh_force], gentle)

    def _steer(self, harsh: Floats, speed: Floats, noise: Floats) -> Floats:
        """The change of heading in radians, within the sideways pull that a driver accepts."""
        to_goal = self._goal - self._position
        arrived = np.flatnonzero(np.abs(to_goal) < _ARRIVED_M)
        if len(arrived):
            self._goal[arrived] = self._random.choice(self._places, len(arrived))
        self._bend = 0.98 * self._bend + 0.03 * noise
        off_course = np.angle(to_goal * np.exp(-1j * (self._heading + self._bend)))
        moving = np.maximum(speed, 1)
        most = np.minimum((1 + 0.7 * self.temper) / moving, speed / 15)
        return np.where(harsh == _CORNERING, self._harsh_force / moving, np.clip(off_course / 6, -most, most))
