"""Settings of the worker."""

from typing import Annotated, Literal

from pydantic import Field

from roadwatch.telemetry.section import Section

_Id = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]


class WorkerSettings(Section):
    name: _Id = "worker"  # each worker on a broker needs its own
    groups: list[_Id] = []  # the groups that this worker owns; with none, all
    clock: Literal["live", "data"] = "live"
    retrain: bool = True  # False where `roadwatch retrain --watch` runs as a service of its own
    max_groups: int = Field(200, gt=0)
    max_devices: int = Field(50_000, gt=0)
    max_backlog_mb: float = Field(2000, gt=0)  # of what waits in the journal; past it, agents keep their data
