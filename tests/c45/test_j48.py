import pandas as pd
import pytest

from roadwatch.models import C45Classifier
from tests.c45.j48 import WEKA_JAR, differences, read_arff, run_j48, write_arff
from tests.c45.tables import mixed_table

UCI_SETS = [
    "breast-cancer",
    "credit-g",
    "diabetes",
    "glass",
    "ionosphere",
    "iris",
    "labor",
    "soybean",
    "vote",
    "weather.nominal",
    "weather.numeric",
]


@pytest.mark.parametrize("name", UCI_SETS)
def test_builds_the_whole_tree_that_j48_does(shared_data, name):
    folder = shared_data / "uci"
    features, target = read_arff(folder / f"{name}.arff.gz")
    j48 = pd.read_csv(folder / "j48_reference.csv", index_col="dataset").loc[name]

    model = C45Classifier().fit(features, target)
    assert differences(model.to_text(), (folder / "j48_trees" / f"{name}.txt").read_text()) == []
    assert (model.n_nodes_, model.n_leaves_) == (j48.tree_size, j48.leaves)
    assert 100 * model.score(features, target) == pytest.approx(j48.train_acc, abs=1e-3)
    assert C45Classifier(prune=False).fit(features, target).n_nodes_ == j48.unpruned_size
    assert C45Classifier(subtree_raising=False).fit(features, target).n_nodes_ == j48.noraise_size


@pytest.mark.skipif(not WEKA_JAR.exists(), reason="Debian's weka is not installed")
@pytest.mark.parametrize(
    ("parameters", "options"),
    [({}, []), ({"confidence": 0.05, "min_cases": 5}, ["-C", "0.05", "-M", "5"]), ({"prune": False}, ["-U"])],
)
def test_matches_a_run_of_j48_on_a_table_with_missing_values(tmp_path, parameters, options):
    features, target = mixed_table(1500, missing=0.1)
    write_arff(tmp_path / "table.arff", features, target)
    model = C45Classifier(**parameters).fit(features, target)
    assert model.n_nodes_ > 20
    assert differences(model.to_text(), run_j48(tmp_path / "table.arff", *options)) == []


@pytest.mark.parametrize(
    "other", ["a <= 3: x (5.0/1.0)", "a <= 2: y (5.0/1.0)", "a <= 2: x (5.0)", "b <= 2: x (5.0/1.0)"]
)
def test_the_comparison_sees_any_change(other):
    assert not differences("a <= 2: x (5/1)", "------------------\na <= 2: x (5.0/1.0)\nNumber of Leaves")
    assert differences("a <= 2: x (5/1)", f"------------------\n{other}\nNumber of Leaves")
