"""Settings of online rule mining."""

from roadwatch.telemetry.section import Section


class MiningSettings(Section):
    """Settings of online rule mining."""
