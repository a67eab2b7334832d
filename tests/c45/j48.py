"""Weka's J48 as the reference: its files, its command and its printed trees."""

import gzip
import re
import subprocess
from pathlib import Path

import pandas as pd

WEKA_JAR = Path("/usr/share/java/weka.jar")
_ATTRIBUTE = re.compile(r"@attribute\s+('[^']*'|\S+)\s*(?:\{(.*)\})?", re.IGNORECASE)
_LINE = re.compile(r"((?:\|   )*)(?:(.+?) (=|<=|>) (.+?))?(?:(?:^|: )([^:]+) \(([\d.]+)(?:/([\d.]+))?\))?")


def _cells(line):
    return [cell.strip().strip("'") for cell in line.split(",")]


def read_arff(path):
    """The features, and the class, which is last."""
    lines = [line.strip() for line in gzip.decompress(path.read_bytes()).decode().splitlines()]
    declared = [match.groups() for line in lines if (match := _ATTRIBUTE.match(line))]
    rows = [_cells(line) for line in lines if line and line[0] not in "%@"]
    frame = pd.DataFrame(rows, columns=[name.strip("'") for name, _ in declared])
    frame = frame.mask(frame == "?")
    types = [pd.CategoricalDtype(_cells(values)) if values else float for _, values in declared]
    frame = frame.astype(dict(zip(frame, types, strict=True)))
    return frame.iloc[:, :-1], frame.iloc[:, -1]


def write_arff(path, features, target):
    frame = features.assign(target=target)
    kinds = ("{" + ",".join(c.cat.categories) + "}" if c.dtype == "category" else "numeric" for _, c in frame.items())
    header = "".join(f"@attribute {name} {kind}\n" for name, kind in zip(frame, kinds, strict=True))
    path.write_text(f"@relation simulated\n{header}@data\n{frame.to_csv(header=False, index=False, na_rep='?')}")


def run_j48(arff, *options):
    command = ["java", "-Xmx3g", "-cp", WEKA_JAR, "weka.classifiers.trees.J48", "-t", arff, "-no-cv", *options]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def _parse(line):
    indent, feature, operator, value, label, cases, errors = _LINE.fullmatch(line).groups()
    value = value if operator in ("=", None) else round(float(value), 6)
    return (len(indent), feature, operator, value, label), (float(cases or 0), float(errors or 0))


def differences(our_text, j48_output):
    """Lines that differ in depth, test, threshold or class, or by more than rounding in their cases or errors."""
    ours = our_text.splitlines()
    theirs = j48_output.split("------------------")[1].split("Number of Leaves")[0].strip().splitlines()
    found = [] if len(ours) == len(theirs) else [(f"{len(ours)} lines", f"{len(theirs)} lines")]
    for pair in zip(ours, theirs, strict=False):
        (our_test, our_tally), (their_test, their_tally) = map(_parse, pair)
        if our_test != their_test or any(abs(a - b) > 0.011 for a, b in zip(our_tally, their_tally, strict=True)):
            found.append(pair)
    return found
