"""Apriori beside mlxtend and pyfim on the FIMI benchmarks: python -m benchmarks.apriori [--data FOLDER]

Needs `pip install mlxtend pyfim`. Every miner starts from the same lists of integers, and times are warm CPU seconds,
the best of a few runs (one, for mlxtend). Each peer is shown with its fastest algorithm, though mlxtend's Apriori is
tried only on the smaller searches. Ours includes writing every itemset out as a row of an array; the peers return
Python objects, so "as tuples" is ours with that done too.
"""

import argparse
import csv
import gzip
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import fim
import pandas as pd
from mlxtend import frequent_patterns
from mlxtend.preprocessing import TransactionEncoder

from roadwatch.models import association_rules, frequent_itemsets

TORONTO_FACTORS = (
    "ROAD_CLASS DISTRICT LOCCOORD ACCLOC TRAFFCTL VISIBILITY LIGHT RDSFCOND INVAGE PEDTYPE PEDACT PEDCOND "
    "AUTOMOBILE TRUCK TRSN_CITY_VEH PASSENGER SPEEDING AG_DRIV REDLIGHT ALCOHOL YEAR"
)


def best_seconds(call, runs):
    seconds = []
    for _ in range(runs):
        start = time.process_time()
        result = call()
        seconds.append(time.process_time() - start)
        del result
    return min(seconds)


def with_mlxtend(algorithm, rows, support):
    frame = pd.DataFrame(TransactionEncoder().fit_transform(rows))
    return algorithm(frame, min_support=support)


def time_mlxtend(rows, support, dataset):
    # Its Apriori holds a matrix of rows by candidates by items, which the larger searches would make enormous.
    algorithms = {"fpgrowth": frequent_patterns.fpgrowth}
    if (dataset, support) not in {("mushroom", 0.1), ("chess", 0.6), ("retail", 0.001)}:
        algorithms["apriori"] = partial(frequent_patterns.apriori, low_memory=dataset == "mushroom")
    return min((best_seconds(partial(with_mlxtend, a, rows, support), 1), name) for name, a in algorithms.items())


def time_pyfim(rows, min_count):
    algorithms = (fim.eclat, fim.fpgrowth, fim.apriori, fim.relim, fim.sam)
    _, best = min((best_seconds(partial(a, rows, supp=-min_count), 1), place) for place, a in enumerate(algorithms))
    return best_seconds(partial(algorithms[best], rows, supp=-min_count), 5), algorithms[best].__name__


def compare(folder, case):
    with gzip.open(folder / f"{case['dataset']}.dat.gz", "rt") as lines:
        rows = [list(map(int, line.split())) for line in lines]
    support, heads = float(case["min_support"]), list(map(int, case["consequents"].split("|")))
    rules = partial(association_rules, rows, heads, support, float(case["min_confidence"]), prune_redundant=False)
    counts = len(frequent_itemsets(rows, support)), len(rules())
    exact = counts == (int(case["itemsets"]), int(case["rules"]))
    ours = best_seconds(lambda: frequent_itemsets(rows, support).members, 5)
    as_tuples = best_seconds(lambda: list(frequent_itemsets(rows, support)), 3)
    print(
        f"{case['dataset']} at {support}: {counts[0]:,} itemsets, {counts[1]:,} rules: {'exact' if exact else 'WRONG'}"
    )
    print(f"  roadwatch {ours:.4f} s (as tuples {as_tuples:.3f} s; the rules {best_seconds(rules, 3):.4f} s)")
    peers = {"mlxtend": time_mlxtend(rows, support, case["dataset"]), "pyfim": time_pyfim(rows, int(case["min_count"]))}
    for peer, (seconds, algorithm) in peers.items():
        print(f"  {peer} {algorithm} {seconds:.3f} s: {seconds / ours:.1f} times ours", flush=True)


def mine_toronto(folder, prune):
    people = pd.read_csv(folder / "Pedestrians.csv.gz", keep_default_na=False, dtype=str)
    older = people.INVAGE.str.match(r"6[5-9]|[789]\d |Over") & people.INJURY.isin(["Major", "Fatal"])
    table = people.loc[older & (people.INVTYPE == "Pedestrian"), [*TORONTO_FACTORS.split(), "INJURY"]]
    association_rules(table, "INJURY", 0.5, 0.1)
    start = time.process_time()
    rules = association_rules(table, "INJURY", 0.01, 0.1, prune_redundant=prune)
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    return f"{len(table)} rows, {len(rules):,} rules in {seconds:.2f} s; the process peaked at {peak:.0f} MB"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the public recordings")
    data = parser.parse_args().data
    for prune in (True, False):
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            result = fresh.submit(mine_toronto, data / "crashes" / "toronto", prune).result()
        print(f"Toronto, 21 factors at support 0.01, {'pruned' if prune else 'unpruned'}: {result}")
    print("Targets: exact; mlxtend at least 10 times ours on each; pyfim at least 2 times ours on the two largest")
    for case in csv.DictReader((data / "fimi" / "exact_counts.csv").read_text().splitlines()):
        compare(data / "fimi", case)
