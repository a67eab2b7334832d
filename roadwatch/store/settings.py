"""Settings of the series store."""

from roadwatch.telemetry.section import Section


class StoreSettings(Section):
    """Settings of the series store."""
