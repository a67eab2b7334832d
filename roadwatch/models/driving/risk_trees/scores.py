"""How the trees do beside each driver's commonest label, on held-out hours and on live ones."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from roadwatch.telemetry.events import Score

BASELINE = "the driver's commonest"
_RARE_SHARE = 0.01  # the F1 of a label that is hardly ever right is noise


class Outcome(NamedTuple):
    truth: str
    predicted: str
    usual: str


def tree_scores(outcomes: Counter[Outcome]) -> list[Score]:
    total = outcomes.total()
    if not total:
        return []
    truths = _tally((outcome.truth, n) for outcome, n in outcomes.items())
    labels = sorted(label for label, n in truths.items() if n >= min(_RARE_SHARE * total, max(truths.values())))

    def measure(answer: str) -> tuple[float, float]:
        given = _tally((getattr(outcome, answer), n) for outcome, n in outcomes.items())
        right = _tally((o.truth, n) for o, n in outcomes.items() if getattr(o, answer) == o.truth)
        return right.total() / total, sum(2 * right[k] / (truths[k] + given[k]) for k in labels) / len(labels)

    figures = zip(("accuracy", "macro-F1"), measure("predicted"), measure("usual"), strict=True)
    return [Score(name, value, baseline, BASELINE, total) for name, value, baseline in figures]


def advice_scores(outcomes: Counter[Outcome]) -> list[Score]:
    """Of the hours in which a reliable rule held, with its alert as the prediction."""
    return [
        Score("accuracy of reliable rules", score.value, score.baseline, BASELINE, score.cases)
        for score in tree_scores(outcomes)[:1]
    ]


def _tally(pairs: Iterable[tuple[str, int]]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for label, n in pairs:
        counts[label] += n
    return counts
