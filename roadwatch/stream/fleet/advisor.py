"""What the fleet's monitor tells its advisors: each vehicle's driving, a few minutes at a time."""

from typing import Any, Protocol

from roadwatch.models.bundle import Bundle
from roadwatch.models.driving.stint import Stint
from roadwatch.stream.monitor import Outputs


class Advisor(Protocol):
    """Built as `Advisor(group, settings: GroupSettings)`. Like a monitor, it has no clock and no I/O."""

    def observe(self, stint: Stint, out: Outputs) -> None: ...

    def install(self, bundle: Bundle | None, out: Outputs) -> None: ...

    def snapshot(self) -> dict[str, Any]: ...

    def restore(self, state: dict[str, Any]) -> None: ...
