"""Brings a group's engine to the roster that its file now gives."""

from collections.abc import Container

from msgspec.structs import replace

from roadwatch.models.settings import ResolvedSettings
from roadwatch.store.journal import Recount
from roadwatch.store.privacy import Privacy
from roadwatch.store.rosters import corrections, followed
from roadwatch.stream.checks import MAX_AHEAD_S
from roadwatch.stream.engine import Engine
from roadwatch.telemetry.lists import Roster


def with_followed_roster(
    engine: Engine, offered: ResolvedSettings, privacy: Privacy, devices: Container[str]
) -> ResolvedSettings:
    """The offered settings as the engine is to have them. `devices` are the group's."""
    roster = followed(engine.resolved.roster, offered.roster, engine.now, privacy, engine.group, devices)
    return replace(offered, roster=roster)


def corrections_to(engine: Engine, roster: Roster) -> list[Recount]:
    """For the journal: the spans of the engine's past that are to be counted again under this roster."""
    spans = corrections(engine.resolved.roster, roster, engine.now + MAX_AHEAD_S) if engine.now else ()
    return [Recount(engine.group, device, *span) for device, span in spans]
