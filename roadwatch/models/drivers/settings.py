"""Settings of the drivers' trees."""

from roadwatch.telemetry.section import Section


class DriverTreeSettings(Section):
    """Settings of the drivers' trees."""
