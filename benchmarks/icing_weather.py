"""What a weather forecast adds, with SIMULATED forecasts: python -m benchmarks.icing_weather [FOLDER]

No archived forecasts are at hand. These are Lithuania's own future air temperatures with an error of 1.2 °C, growing
to 1.8 °C at +24 h, that lasts for hours and is mostly shared by the network. They are issued every six hours and have
no cloud cover. Both runs use the starter model, and the weight of the forecast starts at zero.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from roadwatch.models.settings import ResolvedSettings
from roadwatch.readers.column_maps import load_map
from roadwatch.readers.recordings import read_recording
from roadwatch.readers.stations import read_stations
from roadwatch.stream.replay import Replay
from roadwatch.telemetry.events import ModelStatus, WeatherForecast, moment
from roadwatch.telemetry.readings import Readings

HOURS = np.arange(31)


def simulated_forecasts(readings: Readings) -> Iterator[WeatherForecast]:
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"hour": readings.time / 3600, "station": readings.device, "air": readings.column("air_temp")})
    air = rows.assign(hour=rows["hour"].round()).pivot_table("air", "hour", "station", "median")
    persistence = np.linalg.cholesky(0.85 ** np.abs(HOURS[:, None] - HOURS))
    for hour in np.arange(air.index[0], air.index[-1], 6):
        noise = 0.8 * random.standard_normal((len(HOURS), 1)) + 0.6 * random.standard_normal((len(HOURS), air.shape[1]))
        forecast = air.reindex(hour + HOURS) + (1.2 + 0.025 * HOURS[:, None]) * (persistence @ noise)
        for station, values in forecast.items():
            yield WeatherForecast(
                group="roads",
                station=str(station),
                issued=moment(hour * 3600),
                time=(forecast.index * 3600.0).tolist(),
                air_temp=[None if np.isnan(value) else value for value in values],
                cloud_cover=[],
            )


def errors(readings: Readings, weather: list[WeatherForecast]) -> pd.Series:
    """The mean of the running scores, from the second week on."""
    outputs = Replay("roads", ResolvedSettings()).run(readings, weather)
    statuses = [event for out in outputs for event in out.events if isinstance(event, ModelStatus)][7 * 24 :]
    return pd.DataFrame([{s.name: s.value for s in status.scores} for status in statuses]).mean().round(2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data"), help="the public recordings")
    folder = parser.parse_args().data / "lithuania"
    names = load_map(Path(__file__).parents[1] / "examples" / "maps" / "lithuania.toml")
    days = sorted((folder / "logs").glob("EIW_202201*"))
    readings, _ = read_recording(days, names, stations=read_stations(folder / "stations.csv", names))
    runs = {"readings alone": [], "with simulated forecasts": list(simulated_forecasts(readings))}
    print("January 2022")
    print(pd.DataFrame({name: errors(readings, weather) for name, weather in runs.items()}).to_string())


if __name__ == "__main__":
    main()
