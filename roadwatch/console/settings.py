"""Settings of the console."""

from roadwatch.telemetry.section import Section


class ConsoleSettings(Section):
    """Settings of the console."""
