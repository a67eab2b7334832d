"""Asks the worker to remove devices, or a whole group. The request waits in the journal, so `serve` may be running."""

from collections.abc import Sequence
from contextlib import closing

from roadwatch.settings import Settings
from roadwatch.store.journal import JOURNAL_FILE, WHOLE_GROUP, Journal
from roadwatch.stream.known_devices import PROVEN_READINGS
from roadwatch.telemetry.errors import InputError


def forget_devices(
    settings: Settings, group: str, names: Sequence[str], feed: str | None, *, junk: bool, everything: bool
) -> int:
    """Takes the devices that meet all of `names`, `feed` and `junk` that are given. Returns their number."""
    if everything == bool(names or feed or junk):
        raise InputError("say which devices to forget: by their ids, --feed or --junk, or else with --all alone")
    if not (settings.data / JOURNAL_FILE).exists():
        raise InputError(f"{settings.data} holds no journal: give the --data that the group's worker uses")
    with closing(Journal(settings.data / JOURNAL_FILE)) as journal:
        if group not in journal.groups() or not settings.worker.owns(group):
            raise InputError(f"this worker has no group {group!r}, and nothing was changed")
        known = journal.devices(group)
        if unknown := {*names, *([feed] if feed else [])}.difference(*((row[0], row[1]) for row in known)):
            raise InputError(f"the group {group} has no device {min(unknown)!r}, and nothing was changed")
        named = set(names)
        chosen = [
            device
            for device, brought_by, _, readings, _ in known
            if (not named or device in named)
            and feed in (None, brought_by)
            and not (junk and readings >= PROVEN_READINGS)
        ]
        journal.request_removal(group, [WHOLE_GROUP] if everything else chosen)
    return len(chosen)
