"""The public recordings, from an agent through Mosquitto to InfluxDB, against an in-process replay."""

import csv

import pandas as pd
import pytest

from roadwatch.readers.column_maps import load_map
from roadwatch.readers.recordings import read_recording
from tests.rig import Rig, essentials, read_alerts
from tests.servers import wait_for


def test_days_of_lithuania_give_forecasts_and_icing_alerts(tmp_path, mosquitto, influx, roadwatch, shared_data, maps):
    logs, reading = shared_data / "lithuania/logs", ["--map", maps / "lithuania.toml"]
    listed = ["--stations", shared_data / "lithuania/stations.csv"]
    models = ["--models", tmp_path / "models"]
    roadwatch("train", "pavement", *sorted(logs.glob("EIW_2021121*")), *reading, *listed, *models)
    days = sorted(logs.glob("EIW_2022010[4-6]*"))
    roadwatch(
        "replay", *days, *reading, *listed, *models, "--group", "lt", "--alerts", "a.jsonl", "--forecasts", "f.csv"
    )
    expected = read_alerts(tmp_path / "a.jsonl")
    assert "icing" in {alert.kind for alert in expected}

    with Rig(tmp_path, mosquitto, influx) as rig:
        rig.worker("--clock", "data", *models, *reading, *listed)
        rig.send("agent", *days, "--group", "lt", *reading, *listed)
        rig.wait_for_count("lt", len(read_recording(days, load_map(maps / "lithuania.toml"))[0]))
        rig.wait_for_alerts("lt", expected)
        with (tmp_path / "f.csv").open() as file:
            forecasts = [row for row in csv.DictReader(file) if row["station"] == "1164"]
        assert len(forecasts) > 30 * 24
        assert rig.export("forecasts", "--device", "1164") == forecasts


@pytest.mark.parametrize(
    ("name", "file", "kind"),
    [("curitiba", "driver_A.csv.gz", "speeding"), ("curitiba", "", "speeding"), ("bangalore", "", "adas_alert")],
)
def test_driving_gives_the_alerts_of_a_replay(
    tmp_path, mosquitto, influx, roadwatch, shared_data, maps, name, file, kind
):
    recording = shared_data / name / file
    if name == "bangalore":  # all of its 147,000 alerts would take minutes
        rows, recording = pd.read_csv(next(recording.iterdir()), dtype=str, nrows=25_000), tmp_path / "some.csv"
        rows.to_csv(recording, index=False)
    source = [recording, "--map", maps / f"{name}.toml", "--group", name]
    roadwatch("replay", *source, "--alerts", "a.jsonl")
    expected = read_alerts(tmp_path / "a.jsonl")
    assert kind in {alert.kind for alert in expected}

    with Rig(tmp_path, mosquitto, influx) as rig:
        rig.worker("--clock", "data", "--map", source[2])
        # Bangalore's alerts would overrun the broker's queue for a listener.
        listener = rig.listen("alerts") if name == "curitiba" else None
        rig.send("agent", *source)
        rig.wait_for_count(name, len(read_recording(source[0], load_map(source[2]))[0]))
        rig.wait_for_alerts(name, expected)
        if listener:
            wait_for(lambda: essentials(listener.alerts()) == essentials(expected), "the alerts on MQTT")
