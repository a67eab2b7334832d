"""C45Classifier beside Weka's J48 and scikit-learn's entropy tree: python -m benchmarks.c45

Needs Debian's `weka`. Our and scikit-learn's times are CPU seconds of a warm `fit`; J48's is the time that it
reports for building its model, which leaves out starting Java and reading the file.
"""

import argparse
import re
import tempfile
import time
from pathlib import Path

import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from roadwatch.models import C45Classifier
from tests.c45.j48 import differences, read_arff, run_j48, write_arff
from tests.c45.tables import mixed_table


def compare_uci_trees(folder):
    names = pd.read_csv(folder / "j48_reference.csv")["dataset"]
    same = 0
    for name in names:
        model = C45Classifier().fit(*read_arff(folder / f"{name}.arff.gz"))
        same += not differences(model.to_text(), (folder / "j48_trees" / f"{name}.txt").read_text())
    print(f"UCI sets with J48's whole tree (tests, thresholds, classes, counts): {same} of {len(names)} (target: all)")


def cpu_seconds(call, *arguments):
    start = time.process_time()
    result = call(*arguments)
    return result, time.process_time() - start


def compare_speed(n_rows, missing):
    features, target = mixed_table(n_rows, missing)
    fresh, truth = mixed_table(n_rows, missing, seed=1)
    ours, our_s = cpu_seconds(C45Classifier().fit, features, target)
    accuracy, scoring_s = cpu_seconds(ours.score, fresh, truth)

    def coded(frame):
        """One column of codes a category: quicker for scikit-learn than one-hot columns."""
        return frame.apply(lambda c: c.cat.codes if c.dtype == "category" else c).to_numpy("float32")

    cart = DecisionTreeClassifier(criterion="entropy", random_state=0)
    _, cart_s = cpu_seconds(cart.fit, coded(features), target.cat.codes)
    with tempfile.TemporaryDirectory() as folder:
        write_arff(arff := Path(folder, "table.arff"), features, target)
        printed = run_j48(arff)
    j48_s = float(re.search(r"Time taken to build model: ([\d.]+)", printed)[1])

    print(f"\n{n_rows:,} simulated rows of 20 mixed columns, {missing:.0%} of the cells missing")
    print(f"  roadwatch     {our_s:6.2f} s  accuracy {accuracy:.1%} on as many new rows, scored in {scoring_s:.2f} s")
    print(
        f"  J48           {j48_s:6.2f} s  {j48_s / our_s:.1f} times ours (target at 200,000 rows: 10); "
        f"{len(differences(ours.to_text(), printed))} of {ours.n_nodes_ - 1:,} lines of the trees differ"
    )
    print(
        f"  scikit-learn  {cart_s:6.2f} s  {cart_s / our_s:.1f} times ours (target: over 1); "
        f"accuracy {cart.score(coded(fresh), truth.cat.codes):.1%}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data"), help="the public recordings")
    parser.add_argument("--rows", type=int, default=200_000)
    arguments = parser.parse_args()
    compare_uci_trees(arguments.data / "uci")
    for rows, share_missing in (arguments.rows // 10, 0), (arguments.rows, 0), (arguments.rows, 0.02):
        compare_speed(rows, share_missing)
