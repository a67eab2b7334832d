"""Settings of the agent."""

from roadwatch.telemetry.section import Section


class AgentSettings(Section):
    """Settings of the agent."""
