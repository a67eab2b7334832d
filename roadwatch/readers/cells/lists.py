"""Lists inside JSON objects, whose items are told apart by an id."""

import re
from typing import Any, NamedTuple

EVERY = "*"  # in `sensors[id=*].temp`, each item is a pavement sensor

_SELECTOR = re.compile(r"(.+?)\[([^=\[\]]+)=([^\[\]]+)\](?:\.(.+))?")
# Best first. A name ending in "Id" may be the station's, but then it does not differ between items.
_ID_NAMES = [
    re.compile(pattern)
    for pattern in (
        r"(?i)@?(sensor[ _-]?)?(id|index|no|nr|number)",
        r"(?i)@?(sensor[ _-]?)?name|sensor|key|code|type|kind|label|tag|param(eter)?|variable|channel|lane",
        r".*([a-z](Id|ID|Index|Name|Code|Type)|[ _-](?i:id|index|name|code|type))",
    )
]


class Selector(NamedTuple):
    """The parts of a path such as `values[id=3].value`."""

    list: str
    key: str
    id: str
    rest: str  # the path within the item


def selector_in(path: str) -> Selector | None:
    """The path's first selector.

    >>> selector_in("data.values[id=3].value")
    Selector(list='data.values', key='id', id='3', rest='value')
    """
    found = _SELECTOR.fullmatch(path) if "=" in path else None
    return Selector(*(part.strip() for part in found.groups(""))) if found else None


def items_in(value: Any) -> list[dict[str, Any]]:
    """A lone object counts as a list of one, as many converters from XML write it."""
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def id_keys(items: list[dict[str, Any]]) -> list[str]:
    """The members that are named like an id and differ in each item, the likeliest first."""
    named = [key for pattern in _ID_NAMES for key in (items[0] if items else ()) if pattern.fullmatch(key[:100])]
    return [
        key
        for key in dict.fromkeys(named)
        if len({item[key] for item in items if isinstance(item.get(key), str | int | float)}) == len(items)
    ]
