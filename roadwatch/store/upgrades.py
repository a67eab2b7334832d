"""The one table of upgrades of saved state. A step changes plain dicts in place, and never changes once released."""

from collections.abc import Callable
from typing import Any, Literal

from numpy.lib.recfunctions import rename_fields

Owner = Literal["group", "agent"]
Saved = dict[str, Any]


def _group_from_format_1(group: Saved) -> None:
    """Format 1 has no settings, so the group goes on under today's."""
    group["settings"] = None
    if fleet := group["monitors"].get("drivers"):
        _fleet_from_format_1(fleet)


def _fleet_from_format_1(fleet: Saved) -> None:
    fleet |= fleet.pop("advisors")
    vehicles, mining = fleet.pop("fleet"), fleet["emerging_risk"]
    vehicles["track_numbers"] = vehicles.pop("lanes")
    _vehicles_from_format_1(vehicles["tracks"], vehicles.pop("ids"), fleet["reporter"])
    fleet.update(vehicles=vehicles, openings={id_: (late, None) for id_, late in fleet["lateness"].items()})
    mining.update(mined_at=mining["looked"], stints_wanted=mining["news_wanted"])
    for driver in fleet["driver_risk"]["drivers"].values():
        driver["hour"]["stint_count"] = driver["hour"]["stretches"]


def _agent_from_format_1(agent: Saved) -> None:
    agent["announced"] = agent.pop("told")
    agent["is_open"] = agent["pipeline"] is not None
    pipeline = agent["pipeline"] = agent["pipeline"] or None  # a feed's was empty
    if pipeline:
        pipeline["merger"] = dict(zip(("held", "released", "reached", "last_given"), pipeline["merger"], strict=True))
        detector = pipeline["detector"]
        _vehicles_from_format_1(detector["vehicles"], detector.pop("devices"), detector["reporter"])


def _vehicles_from_format_1(vehicles: Saved, devices: list[str], reporter: Saved) -> None:
    renamed = {"journey": "trip", "tally": "stint", "spots": "positions", "placed": "position_count"}
    # `zone` was an index into the zone file. No field has its new name, so it is dropped until the next look-up.
    layout = rename_fields(vehicles["layout"], renamed | {"sag": "tilt_odds", "zone": "zone_index"})
    vehicles.update(devices=devices, names=reporter.pop("names"), layout=layout)


# Step n takes format n to format n + 1.
UPGRADES: dict[Owner, list[Callable[[Saved], None]]] = {
    "group": [_group_from_format_1],
    "agent": [_agent_from_format_1],
}
