"""Simulated forecasts of one night, for the plan."""

from roadwatch.telemetry.events import Forecast, Minimum, moment

TWO_PM = 1_768_305_600.0  # Tuesday 2026-01-13, 14:00 in Vilnius
HOUR = 3600


def night_forecast(station="a", minimum=-1.5, chance=0.8, rises_at=8, mechanism="hoar_frost", issued=TWO_PM, **rest):
    """It cools evenly from 3 °C until 16 hours ahead. The chance is nil until `rises_at` hours ahead."""
    start = max(3, minimum)
    temps = [round(minimum + (start - minimum) * abs(16 - lead) / 16, 2) for lead in range(1, 25)]
    chances = [chance * (lead > rises_at) for lead in range(1, 25)]
    values = {
        "surface_temp": temps,
        "low": [temp - 1 for temp in temps],
        "high": [temp + 1 for temp in temps],
        "p_freeze": chances,
        "p_ice": chances,
        "mechanism": [mechanism if each >= 0.05 else "" for each in chances],
        "night": Minimum(minimum, minimum - 1, minimum + 1),
    }
    return Forecast(group="roads", station=station, issued=moment(issued), minimum=minimum, **values | rest)
