"""What the estimate of motion remembers. Times are epoch seconds, -inf for never; speeds km/h; distances metres."""
# ruff: noqa: RUF009 - `part` makes fields with default factories

from dataclasses import dataclass
from math import inf, nan

from roadwatch.models.driving.records import kernel, part

DRIVING = 8.0  # km/h; walkers are slower, and reflections seldom make a parked receiver show more
BRISK = 15.0  # km/h; too fast to stop within a few metres, or to be the noise of a walker's receiver
SLACK = 5.0  # km/h; sound sensors can differ by this much at any speed
RUNNING_RPM = 300.0  # above cranking
UNCHECKED, BORNE_OUT, TOO_HIGH, TOO_LOW = range(4)  # what the positions say of a speed


@dataclass
class Fault:
    """A lasting disagreement of one sensor with the others."""

    active: bool = False
    raised: bool = False  # its alert is open
    since: float = nan  # the first evidence that no ended alert covers
    seen: float = -inf  # the latest evidence


@dataclass
class Tally:
    """Sums over a slow tracker's recent legs, in which the older ones weigh less."""

    legs: float = 0.0
    straight: float = 0.0  # legs
    claimed: float = 0.0  # mean speeds
    shown: float = 0.0
    variance: float = 0.0  # of `claimed`
    is_biased: bool = False


@dataclass
class Speedometer:
    """One source of speed, the receiver or the wheels, and how well the positions bear it out."""

    value: float = nan  # as reported
    time: float = -inf
    changed: float = -inf
    has_moved: bool = False  # it has ever shown motion
    dropped: bool = False  # it fell to zero faster than brakes can stop, and has stayed there
    low: float = inf  # over the present leg
    high: float = -inf
    verdict: int = UNCHECKED  # on the last leg
    borne_time: float = -inf  # when it was last borne out
    doubt: float = 0.0  # seconds of evidence against it
    claimed: float = 0.0  # over the legs that gave that evidence, its distance and that of the positions
    shown: float = 0.0
    tally: Tally = part(Tally)
    fault: Fault = part(Fault)


@dataclass
class Engine:
    """The signs of whether somebody is driving."""

    rpm: float = nan
    rpm_time: float = -inf
    rpm_changed: float = -inf
    rpm_swung: float = -inf  # when it last changed by much
    ignition: float = nan
    ignition_time: float = -inf
    switched_off: float = -inf  # since when the ignition has read off
    is_wired: bool = False  # the ignition has read on
    is_running: bool = False  # by its rpm, or else by the ignition
    is_on: bool = False  # some sensor says that the vehicle runs
    is_switched_off: bool = False  # the ignition is off, and no sensor says otherwise
    has_stopped: bool = False  # the rpm has fallen to nothing too, so it is not a loose wire
    is_off: bool = False  # the sensors say that it does not move by its own power
    unpowered_starts: int = 0  # since the ignition last read on; see `engine.count_start`
    driven_off_s: float = 0.0  # time driven while the ignition reads off
    fault: Fault = part(Fault)  # of the ignition


@dataclass
class Adapter:
    """An OBD-II adapter that has hung repeats its last speed and rpm."""

    speed: float = nan
    changed: float = -inf  # when either last changed
    repeats: int = 0  # of the speed since then
    has_changed: bool = False
    is_stale: bool = False
    is_stuck: bool = False  # stale for so long that it is a fault


@dataclass
class Leg:
    """The positions are measured in legs, each long enough for their noise to matter little."""

    lat: float = nan  # these four are of its start
    lon: float = nan
    time: float = -inf
    heading: float = nan
    ended: bool = False  # this reading ended a leg; the rest is of the last leg that ended
    seconds: float = 0.0
    east: float = 0.0
    north: float = 0.0
    speed: float = 0.0  # from end to end, so never more than the mean speed
    is_straight: bool = False
    alignments: int = 0  # legs in a row that the headings show to be straight
    streak: int = 0  # legs in a row that continue one another, as a vehicle's do and a receiver's jumps do not
    path: float = 0.0  # the sum of the legs since distance was last counted, or the positions were last back there
    longest: float = 0.0  # of those legs
    has_jumped: bool = False  # one of them was a jump, so their sum is not the way that was driven
    is_travelling: bool = False  # the positions have shown a drive, and have not stood or turned back since
    proven_time: float = -inf  # when the streak was last long enough
    shown_speed: float = nan  # what the last two legs show; NaN until the streak proves it


@dataclass
class Stride:
    """The last second or two of positions, against which a sudden change of speed or heading is checked."""

    lat: float = nan
    lon: float = nan
    time: float = -inf
    heading: float = nan  # as reported at its end
    course: float = nan
    turn: float = 0.0  # degrees from the course before
    speed: float = nan  # NaN unless this reading ended a stride
    speed_scatter: float = 0.0  # the usual difference from the reported speed
    course_scatter: float = 0.0  # the usual change of course while the heading holds
    line: float = nan  # the last steady heading
    line_time: float = -inf
    expected_aside: float = 0.0  # how far to the right of that line the headings have led since, and the positions
    aside: float = 0.0
    is_heading_wrong: bool = False
    yaw: float = -1.0  # the gyroscope's highest rate in the stride; negative without one
    gyroscope_works: bool = False  # it has borne out a turn


@dataclass
class Tow:
    phase: int = 0
    start: float = -inf
    end: float = -inf
    metres: float = 0.0
    agreed: int = 0


@dataclass
class Motion:
    """The one estimate of how the vehicle moves. Its speed is `Fix.speed`."""

    mode: int = 0  # `state.UNKNOWN` and the rest
    source: int = 0  # the bit of the sensor from which the speed was last taken
    agreed: int = 0  # the bits of the sensors that bear that speed out, with `source`
    sure_speed: float = nan  # the speed, or a lower one that another sensor gives
    is_disputed: bool = False  # another sensor shows much less
    runs_ahead: bool = False  # no leg has borne the speed out yet, and the last stride showed much less
    has_halted: bool = True  # it may have stood since it was last driven, so it could have been loaded on a truck
    moving_time: float = -inf  # when it last went faster than a walker
    carried_time: float = -inf  # when it was last seen to be carried along
    is_under_way: bool = False  # with the ignition off, and its start has been counted
    is_slow: bool = False  # the positions last moved at walking pace
    crept_time: float = -inf  # when they did
    jam_since: float = -inf  # when the slow pace began, while it may yet prove to be a traffic jam
    receiver: Speedometer = part(Speedometer)
    wheels: Speedometer = part(Speedometer)
    engine: Engine = part(Engine)
    adapter: Adapter = part(Adapter)
    leg: Leg = part(Leg)
    stride: Stride = part(Stride)
    tow: Tow = part(Tow)


@kernel
def is_unpowered(motion: Motion) -> bool:
    """No vehicle is put on a truck or a ferry at speed. If it has not halted, it is the sensor that has failed."""
    return motion.engine.is_off and motion.has_halted
