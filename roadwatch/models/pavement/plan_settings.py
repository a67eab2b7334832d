"""Settings of the night's plan: when to treat, the treatment table, and each route's size."""

from datetime import time
from typing import Annotated, Literal, Self

from pydantic import Field, FiniteFloat, StringConstraints, field_validator, model_validator

from roadwatch.telemetry.section import Section

RoadHazard = Literal["frost", "light_snow", "heavy_snow", "freezing_rain", "ice"]
Material = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=60)]
Rate = Annotated[float, Field(gt=0, le=500)]  # g/m² in each pass; of a brine, the salt in it
Passes = Annotated[int, Field(ge=1, le=5)]
DRY_SALT = "dry salt"


class TableRow(Section):
    """One line of a treatment table."""

    hazard: RoadHazard
    down_to_c: FiniteFloat | None = None  # the lowest road temperature that it covers; None for any
    road: Literal["any", "dry", "wet"] = "any"  # a damp road counts as dry
    rate: Rate
    passes: Passes = 1
    material: Material = DRY_SALT


PUBLISHED_TABLE_NAME = "Transport Scotland's treatment matrix (Lessons Learned, Winter 2009/10, appendix D)"
PUBLISHED_TABLE = (
    TableRow(hazard="frost", down_to_c=-2, rate=8),
    TableRow(hazard="frost", down_to_c=-5, road="dry", rate=10),
    TableRow(hazard="frost", down_to_c=-5, road="wet", rate=16),
    TableRow(hazard="frost", down_to_c=-10, road="dry", rate=18),
    TableRow(hazard="frost", down_to_c=-10, road="wet", rate=15, passes=2),
    TableRow(hazard="light_snow", rate=20),
    TableRow(hazard="heavy_snow", rate=20, passes=2),
    TableRow(hazard="freezing_rain", rate=20, passes=2),
    TableRow(hazard="ice", down_to_c=-4.9, rate=20),
    TableRow(hazard="ice", rate=20, passes=2),
)


class RouteSize(Section):
    """What is left out is the plan's own `width_m` or `treat_minutes`. A length has no default."""

    length_km: float | None = Field(None, gt=0, le=5000)
    width_m: float | None = Field(None, gt=0, le=100)
    treat_minutes: float | None = Field(None, gt=0, le=720)


class PlanSettings(Section):
    """Settings of the night's plan."""

    treat_chance: float = Field(0.3, gt=0, lt=1)
    watch_chance: float = Field(0.1, gt=0, lt=1)
    decide_at: time = time(14)  # the forecast of this hour is the one that verification judges
    width_m: float = Field(7, gt=0, le=100)
    treat_minutes: float = Field(120, gt=0, le=720)  # for one pass over a route
    routes: dict[str, RouteSize] = {}
    table: list[TableRow] | None = Field(None, min_length=1)  # None for the published one
    table_name: str = Field("the agency's own table", min_length=1, max_length=200)

    @field_validator("decide_at")
    @classmethod
    def _is_a_whole_hour_after_noon(cls, at: time) -> time:
        if at.hour < 12 or at.minute or at.second:
            raise ValueError("it must be a whole hour from 12:00 to 23:00")
        return time(at.hour)

    @model_validator(mode="after")
    def _watches_before_it_treats(self) -> Self:
        if self.watch_chance > self.treat_chance:
            raise ValueError("watch_chance must not be above treat_chance")
        return self
