"""The one table of upgrades of saved state. A step changes plain dicts in place, and never changes once released."""

from collections.abc import Callable
from typing import Any, Literal

Owner = Literal["group", "agent"]
Saved = dict[str, Any]


def _group_from_format_1(group: Saved) -> None:
    """Format 1 has no settings, so the group goes on under today's."""
    group["settings"] = None


def _agent_from_format_1(agent: Saved) -> None:
    """Only the format's number is new."""


# Step n takes format n to format n + 1.
UPGRADES: dict[Owner, list[Callable[[Saved], None]]] = {
    "group": [_group_from_format_1],
    "agent": [_agent_from_format_1],
}
