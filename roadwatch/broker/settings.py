"""Settings of the MQTT connection."""

from roadwatch.telemetry.section import Section


class BrokerSettings(Section):
    """Settings of the MQTT connection."""
