"""Saved state with its format's number: a group's in the journal, and an agent's in its outbox."""

from typing import TypeVar

import msgspec

from roadwatch.models.state import State
from roadwatch.store.packing import pack, typed, unpack
from roadwatch.store.upgrades import UPGRADES, Owner
from roadwatch.telemetry.errors import RoadwatchError

_State = TypeVar("_State", bound=State)


def pack_snapshot(owner: Owner, state: State) -> bytes:
    return pack({"format": len(UPGRADES[owner]) + 1, **msgspec.structs.asdict(state)})


def unpack_snapshot(owner: Owner, body: bytes, shape: type[_State]) -> _State:
    """Upgrades the state of an earlier release, and refuses that of a later one."""
    saved = unpack(body)
    stored_format = saved.get("format", 1)
    if stored_format > len(UPGRADES[owner]) + 1:
        raise RoadwatchError(f"the {owner}'s state has format {stored_format}, from a newer roadwatch: upgrade")
    for step in UPGRADES[owner][stored_format - 1 :]:
        step(saved)
    return typed(saved, shape)
