"""What a recount changes, and how that is queued for the series store and the console."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from roadwatch.broker.events import Correction, event_batches
from roadwatch.store.journal import Queue
from roadwatch.stream.series_items import Clearing, SeriesItem
from roadwatch.telemetry.events import Alert, Event, Trip
from roadwatch.telemetry.readings import Readings

ROWS_AN_ITEM = 100_000
RECORDS_A_BATCH = 200


@dataclass
class Outcome:
    clearing: Clearing
    readings: Readings  # to store, with all those in the cleared span
    stored: list[Alert | Trip]  # to store, with all those in the cleared span
    changed: list[Alert | Trip]
    correction: Correction
    imported: int  # readings, less those of erased drivers
    left_open: list[Alert | Trip]  # they are the live engine's, and were not touched
    loose_end: float | None  # the time of the last reading at hand, if a trip ends with it


def queued(group: str, outcomes: Sequence[Outcome], worker: str, live: bool) -> Iterator[tuple[Queue, bytes]]:
    """Commit these in one transaction. Each can be carried out twice, so a kill leaves nothing half done."""
    for outcome in outcomes:
        clearing = outcome.clearing if outcome.clearing.readings or outcome.clearing.records else None
        if clearing or outcome.stored or len(outcome.readings):
            yield "series", SeriesItem(group, outcome.readings[:ROWS_AN_ITEM], [*outcome.stored], clearing).packed()
        for first in range(ROWS_AN_ITEM, len(outcome.readings), ROWS_AN_ITEM):
            yield "series", SeriesItem(group, outcome.readings[first : first + ROWS_AN_ITEM], []).packed()

    changed = [record for outcome in outcomes for record in outcome.changed]
    heirs = {id: old for outcome in outcomes for id, old in outcome.correction.heirs.items()}
    named_like = {name: id for outcome in outcomes for name, id in outcome.correction.named_like.items()}
    withdrawn = [id for outcome in outcomes for id in outcome.correction.withdrawn]
    inherited = {id for earlier in heirs.values() for id in earlier}
    batches: list[tuple[list[Event], Correction]] = []
    for first in range(0, len(changed), RECORDS_A_BATCH):
        records = changed[first : first + RECORDS_A_BATCH]
        own_heirs = {record.id: heirs[record.id] for record in records if record.id in heirs}
        own_names = {name: named_like[name] for record in records if (name := record.driver or "") in named_like}
        batches.append(([*records], Correction(group, own_heirs, own_names)))
    # Withdrawals go last, since the others inherit from what they remove.
    for first in range(0, len(withdrawn), RECORDS_A_BATCH):
        ids = withdrawn[first : first + RECORDS_A_BATCH]
        batches.append(([], Correction(group, withdrawn=ids, inherited=[id for id in ids if id in inherited])))
    for events, correction in batches:
        for body in event_batches(worker, {}, events, live, quiet=True, correction=correction):
            yield "console", body
