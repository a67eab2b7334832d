"""Every kind of alert that roadwatch raises by default. A fleet's own rules, and devices, can add others."""

from roadwatch.telemetry.group_faults import GROUP_FAULTS

DEVICE_KINDS = frozenset({"clock_skew", "data_gap", "device_conflict", "device_silent"})
ADVICE_KINDS = frozenset({"driver_risk", "emerging_risk"})
ALERT_KINDS = frozenset(
    {
        *GROUP_FAULTS,
        *DEVICE_KINDS,
        # Stations
        *("icing", "sensor_fault"),
        # Vehicles, which have sensor faults too
        "towing",
        # Driving
        *("harsh_acceleration", "harsh_braking", "harsh_cornering", "harsh_manoeuvre", "harsh_swerving"),
        *("adas_alert", "speeding", "ice_ahead", "too_fast_for_conditions", "driver_risk", "emerging_risk"),
        "suspected_crash",
        # The default duration rules
        *("coolant_fault", "hot_shutdown", "idling", "long_braking", "low_fuel", "over_revving", "revving_parked"),
        *("riding_clutch", "stall"),
    }
)
