"""Settings of the worker."""

from roadwatch.telemetry.section import Section


class WorkerSettings(Section):
    """Settings of the worker."""
