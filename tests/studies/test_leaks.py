import numpy as np
import pytest

from roadwatch.trainer.studies.options import TableOptions
from roadwatch.trainer.studies.preparation import prepare

OLDER_PEDESTRIANS = ["INVTYPE=Pedestrian", "INVAGE>=65", "INJURY=Major|Fatal"]


def test_outcomes_are_found_by_their_values_alone(prepared, crashes):
    random, fatal, rows = np.random.default_rng(1), crashes.injury == "Fatal", len(crashes)
    table = crashes.assign(
        recoded=np.where(fatal ^ (random.random(rows) < 0.01), 1, 2),
        coroner=np.where(fatal, [f"inquest {row}" for row in range(rows)], None),
        at_scene=fatal & (random.random(rows) < 0.5),
        cost=random.uniform(1, 9, rows) * np.where(fatal, 1000, 1),
        other_party=random.choice(["Fatal", "Slight"], rows),
        sampling=random.lognormal(np.where(fatal, 2, 4), 1.2),
    )
    records, log = prepared(table)
    assert log.leaks == ["recoded", "coroner", "at_scene", "cost", "other_party", "sampling"]
    assert list(records.factors) == list(crashes.columns[:-1])

    records, log = prepared(table, keep=["at_scene"])
    assert "at_scene" in records.factors
    assert any(warning.startswith("at_scene is kept as asked") for warning in log.warnings)


def test_strong_causes_stay(prepared, crashes):
    random, rows = np.random.default_rng(1), len(crashes)
    speed = random.uniform(5, 100, rows)
    fatal = random.random(rows) < 1 / (1 + np.exp((70 - speed) / 8))
    table = crashes.assign(
        injury=np.where(fatal, "High", "Low"),
        speed=speed,
        energy=speed**3 * random.lognormal(0, 0.5, rows) / 1000,
        unbelted=fatal ^ (random.random(rows) < 0.1),
        parked=~fatal & (random.random(rows) < 0.2),
        traffic=random.choice(["High", "Low"], rows),
        density=random.lognormal(3, 2, rows),
    )
    records, log = prepared(table)
    assert list(records.factors) == list(table.columns.drop("injury"))
    assert any(warning.startswith("speed is very strong") for warning in log.warnings)


@pytest.mark.parametrize(
    ("folder", "target", "options", "leaks"),
    [
        ("toronto", "INJURY", {"where": OLDER_PEDESTRIANS}, {"ACCLASS", "FATAL_NO"}),
        ("toronto", "INJURY", {}, {"ACCLASS", "FATAL_NO"}),
        ("nass", "injSeverity", {}, {"dead", "weight"}),
        ("north_carolina", "BikeInjury", {"join": ["CrashID"]}, {"CrashSevr", "DrvrInjury"}),
        (
            "leeds",
            "casualty_severity",
            {"join": ["accident_index", "vehicle_reference"], "merge": ["KSI=Fatal|Serious"]},
            {"accident_severity", "enhanced_casualty_severity", "enhanced_severity_collision"},
        ),
    ],
)
def test_exactly_the_known_leaks_are_found_in_public_tables(shared_data, folder, target, options, leaks):
    assert set(prepare(TableOptions([shared_data / "crashes" / folder], target, **options))[1].leaks) == leaks
