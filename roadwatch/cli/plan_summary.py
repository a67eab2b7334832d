"""The verification of a replay, as lines of text."""

from collections.abc import Iterator

from roadwatch.models.pavement.verification import POLICY_TITLES, RULE_BELOW, Verification
from roadwatch.telemetry.text import counted


def summary_lines(season: Verification) -> Iterator[str]:
    """Nothing for a recording in which no station saw a night."""
    if not season.judged:
        if season.unjudged:
            yield "\nNo night can be judged: that needs an afternoon's forecast, and readings until the next noon."
        return
    yield f"\nThe nights of {season.first_night} to {season.last_night}, on {counted(season.routes, 'route')}:"
    yield (
        f"{counted(season.judged, 'route night')} judged, {season.icy:,} icy if untreated; "
        f"{season.unjudged:,} more lacked a forecast or readings."
    )
    yield f"\n{'The afternoon forecast':<50}{'ours':>9}{'naive':>9}{'cases':>10}"
    for score in season.scores:
        yield f"{score.name:<50}{score.value:>9.2f}{score.baseline:>9.2f}{score.cases:>10,}  {score.baseline_name}"
    in_tonnes = season.outcomes[0].tonnes is not None
    unit = "t" if in_tonnes else "g/m² on the average route"
    yield f"\n{'Route nights':<50}{'treated':>9}{'missed':>9}{'needless':>10}  salt ({unit})"
    for each in season.outcomes:
        title = POLICY_TITLES[each.policy].format(limit=f"{RULE_BELOW:+g} °C")
        salt = f"{each.tonnes:,.1f}" if in_tonnes else f"{each.g_m2:,.0f}"
        unknown = f", besides {each.without_rate:,} with no rate in the table" if each.without_rate else ""
        yield f"{title:<50}{each.treated:>9,}{each.missed:>9,}{each.needless:>10,}  {salt}{unknown}"
