"""What a weather forecast adds, with SIMULATED forecasts: python -m benchmarks.icing_weather [FOLDER]

No archived forecasts are at hand, so these are Lithuania's own future readings with errors, issued every six hours.
The air and the dew point are off by 1.2 °C, growing to 1.8 °C at +24 h, in a way that lasts for hours and is mostly
shared by the network. Precipitation comes up to two hours early or late and at half to twice its rate; a fifth of the
forecasts miss it, and a tenth tell of another day's. They have no cloud cover. Both runs use the starter model.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.icing import COLD, LITHUANIA_MAP, ice_scores, run
from roadwatch.readers.column_maps import load_map
from roadwatch.readers.recordings import read_recording
from roadwatch.telemetry.readings import Readings

HOURS = np.arange(31)
FALLING = ("drizzle", "rain", "freezing_rain", "sleet", "snow")


def simulated_forecasts(readings: Readings) -> Iterator[pd.DataFrame]:
    random, measured = np.random.default_rng(0), ("air_temp", "dew_point", "wind_speed", "precipitation")
    rows = pd.DataFrame({"hour": readings.time // 3600, "station": readings.device})
    rows = rows.assign(**{name: readings.column(name) for name in measured})
    is_falling = pd.Series(readings.column("precipitation_type")).isin(FALLING)
    rows["precipitation"] = rows["precipitation"].fillna(0).clip(0.1 * is_falling, 10)
    rain = rows.pivot_table("precipitation", "hour", "station", "mean")
    levels = rows.assign(hour=(readings.time / 3600).round()).pivot_table(
        list(measured[:3]), "hour", "station", "median"
    )
    persistence = np.linalg.cholesky(0.85 ** np.abs(HOURS[:, None] - HOURS))

    def error() -> np.ndarray:
        shared, own = random.standard_normal((len(HOURS), 1)), random.standard_normal((len(HOURS), rain.shape[1]))
        return (1.2 + 0.025 * HOURS[:, None]) * (persistence @ (0.8 * shared + 0.6 * own))

    for hour in np.arange(rain.index[0], rain.index[-1], 6):
        true = {
            name: levels[name].reindex(index=hour + HOURS, columns=rain.columns).to_numpy() for name in measured[:3]
        }
        luck = random.random()
        source = random.choice(rain.index) if luck < 0.1 else hour + random.integers(-2, 3)
        scale = 0 if luck > 0.8 else 2 ** random.uniform(-1, 1)
        columns = {
            "air_temp": (true["air_temp"] + error()).clip(-50, 40),
            "dew_point": (true["dew_point"] + error()).clip(-50, 30),
            "wind_speed": (true["wind_speed"] + error()).clip(0, 40),
            "precipitation": scale * rain.reindex(source + HOURS).fillna(0).to_numpy(),
        }
        cases = pd.MultiIndex.from_product([(hour + HOURS) * 3600, rain.columns], names=["time", "station"])
        table = pd.DataFrame({name: values.ravel().round(2) for name, values in columns.items()}, cases).reset_index()
        yield table.assign(time=_utc(table["time"]), issued=_utc(table["time"] * 0 + hour * 3600))


def _utc(seconds: pd.Series) -> pd.Series:
    return pd.to_datetime(seconds, unit="s", utc=True)


def _errors(folder: Path, readings: Readings) -> pd.Series:
    """Against the readings on the hour. The scorer of temperatures cannot be given one month."""
    truth = pd.DataFrame({"station": readings.device, "time": _utc(pd.Series(readings.time))})
    truth = truth.assign(measured=readings.column("surface_temp")).query("-40 < measured < 65")
    said = pd.read_csv(folder / "forecasts.csv", dtype={"station": str}, parse_dates=["issued"])
    said = said[said["lead_h"].isin([1, 3, 6, 12, 24]) & ~said["estimated"]]
    both = said.assign(time=said["issued"] + pd.to_timedelta(said["lead_h"], "h")).merge(truth)
    return (both["surface_temp"] - both["measured"]).abs().groupby(both["lead_h"]).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data"), help="the public recordings")
    parser.add_argument("--month", default="2022-01")
    arguments = parser.parse_args()
    data, month = arguments.data.resolve(), pd.Period(arguments.month)
    days = sorted((data / "lithuania" / "logs").glob(f"EIW_{month.strftime('%Y%m')}*"))
    span = ("--since", f"{month}-01", "--until", f"{month + 1}-01")
    source = (*days, "--map", LITHUANIA_MAP, "--stations", data / "lithuania" / "stations.csv", "--config", "cold.toml")
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "cold.toml").write_text(COLD)
        readings, _ = read_recording(days, load_map(LITHUANIA_MAP))
        pd.concat(simulated_forecasts(readings)).to_csv(folder / "weather.csv", index=False)
        for name, options in (("Readings alone", ()), ("With simulated forecasts", ("--weather", "weather.csv"))):
            run(f"\n{name}", folder, "replay", *source, *options)
            print(ice_scores(data, folder, *span).to_string())
            print("MAE by lead:", _errors(folder, readings).round(2).to_dict())


if __name__ == "__main__":
    main()
