"""A recording's stints, with the alerts that the engine found in it, as each driver's local hours."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from math import nan

from msgspec.structs import replace

from roadwatch.models.driving.kinds import behaviour
from roadwatch.models.driving.manoeuvres import RECEIVER_LAG_S
from roadwatch.models.driving.position_codes import position_code
from roadwatch.models.driving.risk_trees.hours import PastHour
from roadwatch.models.driving.risk_trees.periods import Calendar
from roadwatch.models.driving.stint import Stint
from roadwatch.models.settings import GroupSettings
from roadwatch.telemetry.events import Alert, last_revisions

_TICK_S = 1e-6  # the resolution of a datetime


def driver_hours(
    stints: Sequence[Stint], alerts: Sequence[Alert], settings: GroupSettings
) -> dict[str, list[PastHour]]:
    """In time order. What lies outside every trip is a long standstill, and is left out."""
    calendar = Calendar(settings)
    by_device = defaultdict(list)
    for alert in sorted(last_revisions(alerts), key=_start):
        by_device[alert.device].append(alert)

    history: dict[str, list[PastHour]] = defaultdict(list)
    for stint in sorted(stints, key=lambda stint: stint.start):
        hours, when = history[stint.driver or stint.device], calendar.hour(stint.start)
        if not hours or hours[-1].when != when:
            hours.append(PastHour.after(hours[-1] if hours else None, when))
        own = by_device[stint.device]
        # A manoeuvre that is seen in the speeds starts two seconds before the reading that shows it.
        end = bisect_right(own, stint.end + _TICK_S, key=_start)
        _add(hours[-1], stint, own[bisect_left(own, stint.start - RECEIVER_LAG_S, hi=end, key=_start) : end])
        del own[:end]
    return dict(sorted(history.items()))


def _start(alert: Alert) -> float:
    return alert.start.timestamp()


def _add(hour: PastHour, stint: Stint, alerts: Sequence[Alert]) -> None:
    behaviours = [(label, alert) for alert in alerts if (label := behaviour(alert))]
    happened = replace(
        stint,
        alerts=tuple(label for label, _ in behaviours),
        road_state="icy" if any(alert.kind == "ice_ahead" for alert in alerts) else "normal",
    )
    hour.add(happened)
    hour.positions.append((stint.positions, stint.position_weight))
    for label, alert in behaviours:
        if alert.lat is not None and alert.lon is not None:
            hour.alert_positions.append((label, position_code(alert.lat, alert.lon, alert.evidence.get("speed", nan))))
