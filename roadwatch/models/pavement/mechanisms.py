"""The ways in which a road becomes icy. Arrays hold them as indices into `MECHANISMS`, or `NONE`."""

# Where several apply, the first is named.
FORMS_OF_ICE = ("ice_reported", "rain_on_frozen_road", "snow", "wet_road", "low_grip", "hoar_frost")
SIGNS_OF_ICE = ("ice_watch", "freezing_rain", "doubted_freeze")  # only ever warned of, and not by the forecast
MECHANISMS = (*FORMS_OF_ICE, *SIGNS_OF_ICE, "turning_wet")  # the last is only ever forecast
NONE = -1
RAIN_ON_FROZEN_ROAD, SNOW, WET_ROAD, HOAR_FROST, TURNING_WET = map(
    MECHANISMS.index, ("rain_on_frozen_road", "snow", "wet_road", "hoar_frost", "turning_wet")
)
