"""Whose an outbox is, how far its batches are numbered, and what it has yet to report."""

from dataclasses import dataclass, field, replace

from roadwatch.store.outbox.batch import Gap
from roadwatch.telemetry.wire import new_epoch


@dataclass
class Header:
    """It is stored as the note "ledger"."""

    group: str
    device: str
    epoch: str = field(default_factory=new_epoch)
    numbered: list[int] = field(default_factory=lambda: [0, 0])  # the last number given in each lane
    gaps: dict[str, Gap] = field(default_factory=dict)  # by cause; not yet reported
    has_lost_batches: bool = False  # to damage, and the sources have not yet been told to start again
    refused: int = 0  # readings that the worker acknowledged but did not store
    refused_in_epoch: int = 0  # the worker's own count, which starts again with each epoch
    refusal: str = ""  # the last reason

    def copy(self) -> "Header":
        return replace(self, numbered=list(self.numbered), gaps=dict(self.gaps))

    def in_new_epoch(self, numbered: list[int]) -> "Header":
        return replace(self, epoch=new_epoch(self.epoch), numbered=numbered, refused_in_epoch=0)
