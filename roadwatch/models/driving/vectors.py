"""Arithmetic on vectors, for kernels. They cannot allocate, so results are tuples, and `put` stores one."""

from math import sqrt

from roadwatch.models.driving.manoeuvre_state import Vector
from roadwatch.models.driving.records import kernel

Triple = tuple[float, float, float]
ZERO = (0.0, 0.0, 0.0)


@kernel
def get(vector: Vector) -> Triple:
    return vector.x, vector.y, vector.z


@kernel
def put(vector: Vector, value: Triple) -> None:
    vector.x, vector.y, vector.z = value


@kernel
def approach(vector: Vector, target: Triple, share: float) -> None:
    vector.x += share * (target[0] - vector.x)
    vector.y += share * (target[1] - vector.y)
    vector.z += share * (target[2] - vector.z)


@kernel
def plus(first: Triple, second: Triple, times: float) -> Triple:
    return first[0] + times * second[0], first[1] + times * second[1], first[2] + times * second[2]


@kernel
def scaled(value: Triple, times: float) -> Triple:
    return times * value[0], times * value[1], times * value[2]


@kernel
def dot(first: Triple, second: Triple) -> float:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


@kernel
def cross(a: Triple, b: Triple) -> Triple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def length(value: Triple) -> float:
    return sqrt(dot(value, value))


@kernel
def unit(value: Triple) -> Triple:
    """Zeros stay zeros."""
    return scaled(value, 1 / max(length(value), 1e-12))


@kernel
def across(value: Triple, axis: Triple) -> Triple:
    """The part at right angles to a unit vector. All of it, if `axis` is zeros."""
    return plus(value, axis, -dot(value, axis))
