"""Settings of the worker."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple, TypeVar

from pydantic import Field

from roadwatch.models.settings import ResolvedSettings
from roadwatch.telemetry.section import Section

_Id = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
_Table = TypeVar("_Table")


class WorkerSettings(Section):
    name: _Id = "worker"  # each worker on a broker needs its own
    groups: list[_Id] = []  # the groups that this worker owns; with none, all
    clock: Literal["live", "data"] = "live"
    retrain: bool = True  # False where `roadwatch retrain --watch` runs as a service of its own
    max_groups: int = Field(200, gt=0)
    max_devices: int = Field(50_000, gt=0)  # from one feed; and in one group, of those that publish for themselves
    max_held_mb: float = Field(1000, gt=0)  # of plain JSON that waits because its sender is over the rate limit
    max_backlog_mb: float = Field(2000, gt=0)  # of what waits in the journal; past it, agents keep their data

    def owns(self, group: str) -> bool:
        return not self.groups or group in self.groups

    def owned_tables(self, defaults: _Table, groups: dict[str, _Table]) -> list[_Table]:
        """The groups' settings that this worker can come to use."""
        return [groups.get(name, defaults) for name in self.groups] or [defaults, *groups.values()]


class SettingsVersion(NamedTuple):
    """A group's last good settings, and what is wrong with any later edit."""

    resolved: ResolvedSettings
    error: str | None = None


@dataclass(frozen=True)
class CurrentSettings:
    """What a running worker follows. Each change makes a new one."""

    worker: WorkerSettings
    defaults: SettingsVersion
    groups: dict[str, SettingsVersion]

    def of(self, group: str) -> SettingsVersion:
        return self.groups.get(group, self.defaults)

    @property
    def hazard_groups(self) -> list[str]:
        """The station networks that warn this worker's fleets."""
        owned = self.worker.owned_tables(self.defaults, self.groups)
        return sorted({network for version in owned for network in version.resolved.settings.hazards_from})
