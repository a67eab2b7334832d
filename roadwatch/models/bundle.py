"""A trained model as named files, with where it came from and how well it did."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal

from roadwatch.telemetry.events import Score

BundleKind = Literal["pavement", "drivers"]
REPORT_FILE = "report.html"


@dataclass(frozen=True)
class Bundle:
    kind: BundleKind
    trained_from: datetime
    trained_until: datetime
    scores: list[Score]
    files: dict[str, bytes]  # JSON and XGBoost's own format, and REPORT_FILE if there is a report
    stored_as: str | None = None  # an erasure changes the files, and the bundle must keep its id

    @cached_property
    def id(self) -> str:
        if self.stored_as:
            return self.stored_as
        digest = hashlib.blake2b(digest_size=4)
        for name in sorted(self.files.keys() - {REPORT_FILE}):
            digest.update(name.encode() + self.files[name])
        return f"{self.trained_until:%Y%m%dT%H%M}-{digest.hexdigest()}"
