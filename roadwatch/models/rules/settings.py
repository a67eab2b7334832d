"""Settings of online rule mining."""

from pydantic import Field

from roadwatch.telemetry.section import Section


class MiningSettings(Section):
    window_days: float = Field(14, gt=0, le=366)
    window_stints: int = Field(250_000, ge=100, le=2_000_000)  # a stint is five minutes of one vehicle's driving
    min_ratio: float = Field(2, gt=1)  # how many times as often as otherwise the alert must come
    false_alerts_per_month: float = Field(0.25, gt=0, le=30)
    max_rules: int = Field(30, ge=0, le=200)  # 0 turns mining off
