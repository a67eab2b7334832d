import numpy as np
import pandas as pd
import pytest

from roadwatch.trainer.studies.options import TableOptions
from roadwatch.trainer.studies.preparation import prepare


@pytest.fixture
def crashes():
    """Simulated casualties: only a lorry in the dark, and old age, make an injury more likely to be fatal."""
    random, rows = np.random.default_rng(0), 1200
    table = pd.DataFrame(
        {
            "light": random.choice(["day", "dark"], rows),
            "vehicle": random.choice(["car", "lorry", "van"], rows),
            "age": random.integers(5, 95, rows),
            "weekday": random.choice(["Mon", "Tue", "Wed", "Thu"], rows),
            "weather": random.choice(["dry", "wet"], rows),
        }
    )
    risk = 0.08 + 0.6 * ((table.light == "dark") & (table.vehicle == "lorry")) + 0.25 * (table.age > 72)
    return table.assign(injury=np.where(random.random(rows) < risk, "Fatal", "Slight"))


@pytest.fixture
def prepared(tmp_path):
    """Saves tables as CSV files, and prepares them for a study."""

    def run(*tables, target="injury", **options):
        paths = [tmp_path / f"table{place}.csv" for place in range(len(tables))]
        for table, path in zip(tables, paths, strict=True):
            path.write_text(table if isinstance(table, str) else table.to_csv(index=False), encoding="utf-8")
        return prepare(TableOptions(paths, target, **options))

    return run
