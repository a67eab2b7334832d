"""The one table of upgrades of saved state. A step changes plain dicts in place, and never changes once released."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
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


def _group_from_format_2(group: Saved) -> None:
    if stations := group["monitors"].get("pavement"):
        _network_from_format_2(stations["network"])
        health = stations["health"]
        health.update(strikes=_with_three_more(health["strikes"], 0), open=[*health["open"], {}, {}, {}])


def _network_from_format_2(network: Saved) -> None:
    """Format 3 checks the state, the grip and the freezing point too, and knows each station's rhythm."""

    def reordered(quantities: Any, blank: float) -> Any:
        return _with_three_more(quantities, blank)[:, [0, 1, 2, 11, 15, 10, *range(3, 10), 12, 13, 14]]

    old = network["memory"]
    added = ("resolution", "same_air", "changes_owed", "good_air", "pace", "jump", "fault")
    memory = np.zeros(old.shape, [(name, "f8") for name in (*old.dtype.names, *added)])
    memory[list(old.dtype.names)] = old
    memory["same_air"] = memory["good_air"] = np.nan
    layout = [("deliveries", "i8"), ("delivered", "f8"), ("waits", "f4", 8), ("usual_wait", "f8")]
    rhythm = np.zeros(len(network["heard"]), layout)
    rhythm["deliveries"], rhythm["delivered"] = 4, np.maximum(network["heard"], 0)  # so each counts as established
    neighbours_fault = np.int8(6)
    network.update(
        slots={"by_key": network["slots"]},
        memory=memory,
        rhythm=rhythm,
        verdicts=_with_three_more(network.pop("outlier") * neighbours_fault, 0),
        raw=_with_three_more(network["raw"], np.nan),
        raw_time=_with_three_more(network["raw_time"], -np.inf),
        faults=_with_three_more(network["faults"], 0),
        latest=reordered(network["latest"], np.nan),
        latest_time=reordered(network["latest_time"], -np.inf),
        _waiting=[
            (slot, time, reordered(values, np.nan), _with_three_more(faults, 0))
            for slot, time, values, faults in network["_waiting"]
        ],
    )


def _with_three_more(columns: Any, blank: float) -> Any:
    return np.pad(columns, ((0, 0), (0, 3)), constant_values=blank)


# Step n takes format n to format n + 1.
UPGRADES: dict[Owner, list[Callable[[Saved], None]]] = {
    "group": [_group_from_format_1, _group_from_format_2],
    "agent": [_agent_from_format_1],
}
