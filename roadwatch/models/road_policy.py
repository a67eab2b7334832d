"""What a group's settings say about the limits of the road map."""

from roadwatch.models.driving.settings import DrivingSettings
from roadwatch.models.roads.limits import VEHICLE_CLASSES, LimitPolicy
from roadwatch.models.settings import ResolvedSettings


def limit_policy(resolved: ResolvedSettings) -> LimitPolicy:
    settings = resolved.settings
    return LimitPolicy(
        timezone=settings.timezone if resolved.has_timezone else None,
        defaults=settings.driving.default_limits,
        corrections=settings.driving.corrected_limits,
    )


def vehicle_class_of(device: str, settings: DrivingSettings) -> int:
    """Its place in `VEHICLE_CLASSES`. A class that the map does not know has a car's limits, which are the highest."""
    name = settings.vehicles.get(device, settings.vehicle_class)
    name = settings.classes[name].limits_as or name
    return VEHICLE_CLASSES.index(name if name in VEHICLE_CLASSES else "car")
