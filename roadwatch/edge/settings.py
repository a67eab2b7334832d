"""Settings of the agent."""

from typing import Literal

from pydantic import Field, SecretStr

from roadwatch.telemetry.section import Section


class AgentSettings(Section):
    outbox_mb: float = Field(512, ge=0.25)
    send_interval_s: float = Field(10, ge=0, le=60)  # one vehicle's readings wait this long to share a message
    cab_command: list[str] = []  # a program and its arguments; it gets each in-cab alert as JSON on standard input
    serial_baud: int = Field(9600, gt=0)
    can_bitrate: int = Field(500_000, gt=0)
    obd_requests: Literal["11-bit", "29-bit", "none"] = "11-bit"
    poll_interval_s: float = Field(60, gt=0)
    poll_headers: dict[str, SecretStr] = {}
