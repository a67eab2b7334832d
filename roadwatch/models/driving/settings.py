"""Settings of the driving detectors."""

from roadwatch.telemetry.section import Section


class DrivingSettings(Section):
    """Settings of the driving detectors."""
