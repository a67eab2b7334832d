"""Finds which of the columns that could be one field are different pavement sensors."""

import re

from roadwatch.readers.cells.lists import selector_in
from roadwatch.readers.drafting.samples import Sample, words_of

# Other words tell a forecast or a mean from a measurement, and not one sensor from another.
_PLACE = re.compile(
    r"\b(?:[01]?\d(?! ?(?:[cm]?m|h|hr|hours?|min|in)\b)|[ab]$|bridge|deck|approach|ramp|shoulder|lane|left|right"
    r"|slow|fast|(?:north|south|east|west)(?:bound)?|[nsew]b)\b"
)
_NOT_A_MEASUREMENT = re.compile(r"\b(max|min|forecast|fcst|pred\w*|trend|change|std|qc|quality|flag)\b")


def sensor_of(sample: Sample) -> str:
    """The sensor that a column's name gives, such as "2" or "bridge deck", or else ""."""
    if sample.in_each_item and (selector := selector_in(sample.name)):
        return selector.id
    return " ".join(_PLACE.findall(words_of(sample.title)))


def by_sensor(ranked: list[Sample]) -> dict[str, Sample]:
    """The best column of each sensor."""
    best: dict[str, Sample] = {}
    measured = [sample for sample in ranked if not _NOT_A_MEASUREMENT.search(sample.words)]
    # Where a list has an item for each sensor, one member of its items serves for all.
    member = next((sample.in_each_item for sample in measured if sample.in_each_item), None)
    for sample in measured:
        if sample.in_each_item == member:
            best.setdefault(sensor_of(sample), sample)
    return dict(sorted(best.items(), key=lambda pair: (len(pair[0]), pair[0])))


def whole_list(columns: list[Sample], samples: list[Sample]) -> str | None:
    """The path to every item, if the columns are one member of all a list's items. Later rows may have more."""
    path = columns[0].in_each_item
    same = {sample.name for sample in samples if sample.in_each_item == path}
    return path if same == {sample.name for sample in columns} else None
