"""Settings of sensor checks, forecasts and icing alerts."""

from roadwatch.telemetry.section import Section


class PavementSettings(Section):
    """Settings of sensor checks, forecasts and icing alerts."""
