"""Device ids that are safe in an MQTT topic."""

import hashlib
import re
import unicodedata
from typing import Any

from roadwatch.telemetry.errors import UnreadableError
from roadwatch.telemetry.text import MAX_TEXT, read_text
from roadwatch.telemetry.wire import is_id

MAX_ID = 64

_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d\d")


def device_id(cell: Any) -> str | None:
    """A safe id, or None for a blank. An id that had to change ends in a hash of the original, so no two collide.

    >>> device_id("bus-1"), device_id("bus 1")
    ('bus-1', 'bus-1-8029ec9a06')
    """
    if isinstance(cell, str) and is_id(cell):
        return cell
    text = read_text(cell)
    if text is None or is_id(text):
        return text
    if re.fullmatch(r"[0-9]{1,15}\.0", text):  # a column of ids that passed through floating point
        return text[:-2]
    if _ROUNDED_ID.fullmatch(text):
        raise UnreadableError("is an id that a spreadsheet has rounded: export that column as text")
    letters = unicodedata.normalize("NFKD", text[:MAX_TEXT]).encode("ascii", "ignore").decode()
    stem = re.sub(r"[^A-Za-z0-9_-]+", "-", letters).strip("-")[: MAX_ID - 11] or "id"
    return f"{stem}-{hashlib.blake2s(text.encode(), digest_size=5).hexdigest()}"
