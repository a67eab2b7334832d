"""A message, and how it is shortened for a service that takes only so much."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from roadwatch.telemetry.events import Alert, Severity

Topic = Literal[
    "alerts",
    "escalation",
    "mended",
    "outlook",
    "plan",
    "plan_warning",
    "summary",
    "silence",
    "recovery",
    "settings",
    "test",
]

FULL_LINES = 100
NAMED_LINES = 1000


class Line(NamedTuple):
    """Where there is no room for its `text`, its `name` is listed under its `label`, such as "CRITICAL icing".

    A line with no text is always listed so.
    """

    text: str
    label: str = ""
    name: str = ""
    history: Sequence[str] = ()


class Receipts:
    """Which of a recipient's addresses have a message. Each is saved at once, so that a kill repeats none."""

    def __init__(self, keys: Sequence[str] = (), save: Callable[[list[str]], object] = lambda _: None) -> None:
        self._keys, self._save = set(keys), save

    def __contains__(self, key: str) -> bool:
        return key in self._keys

    def add(self, key: str) -> None:
        self._keys.add(key)
        self._save(sorted(self._keys))


@dataclass(kw_only=True)
class Message:
    topic: Topic
    groups: Sequence[str] = ()
    severity: Severity = "info"
    title: str
    lines: Sequence[Line]  # the most important first
    note: str = ""
    link: str = ""
    alerts: Sequence[Alert] = ()
    report: Any = None
    receipts: Receipts = field(default_factory=Receipts)

    @property
    def text(self) -> str:
        return self._text(FULL_LINES, NAMED_LINES, [self.note, self.link], with_history=True)

    def text_that(self, fits: Callable[[str], bool]) -> str:
        """The fullest text that fits. History goes first, then the details of the mildest lines, then their names."""
        if fits(self.text):
            return self.text
        footer, count = [self.note, self.link], min(len(self.lines), NAMED_LINES)
        first = one_line(self.lines[0].text)
        # Each way of shortening, and the largest size that it takes.
        ways: list[tuple[Callable[[int], str], int]] = [
            (lambda size: self._text(size, NAMED_LINES, footer), min(count, FULL_LINES)),
            (lambda size: self._text(1, size, footer), count - 1),
            (lambda size: self._text(0, size, [self.link]), count if count > 1 else 0),
            (lambda size: self._text(0, size, []), count if count > 1 else 0),
            (lambda size: first[:size] + "..." * (size < len(first)), len(first)),
        ]
        for text_of, largest in ways:
            if size := bisect_left(range(1, largest + 1), True, key=lambda size: not fits(text_of(size))):
                return text_of(size)
        return "..."

    def _text(self, full: int, named: int, footer: list[str], with_history: bool = False) -> str:
        rows, rest = [], [line for place, line in enumerate(self.lines) if place >= full or not line.text]
        for line in filter(lambda line: line.text, self.lines[:full]):
            rows.append(one_line(line.text))
            rows += [f"  {one_line(earlier)}" for earlier in line.history if with_history]
        names = defaultdict(list)
        for line in [line for line in rest if line.name][:named]:
            names[line.label].append(one_line(line.name))
        rows += [f"{one_line(label)}: {'; '.join(listed)}" for label, listed in names.items()]
        if left_out := len(rest) - sum(map(len, names.values())):
            rows.append(f"... and {left_out:,} more")
        return "\n".join([*rows, "", *filter(None, footer)]).strip()


def one_line(text: str, longest: int = 600) -> str:
    """Names come from devices, and must not start a new mail header or pass for a line of ours."""
    if not text.isprintable():
        text = "".join(char if char.isprintable() else " " for char in text)
    return " ".join(text.split())[:longest]
