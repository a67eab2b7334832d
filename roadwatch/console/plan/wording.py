"""The plan in words, in a group's units and zone, for pages, messages and the log alike."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from roadwatch.console.display import DASH, Display, capitalised, percent
from roadwatch.console.plan.log import Entry
from roadwatch.models.pavement.alert_texts import MECHANISM_TEXTS
from roadwatch.models.pavement.plan_settings import TableRow
from roadwatch.models.pavement.prospects import Prospect
from roadwatch.models.pavement.salt import SALT_WORKS_DOWN_TO, SaltLeft
from roadwatch.models.pavement.treatment import Dose, Proposal

ACTION_TITLES = {"treat": "Treat", "watch": "Watch", "none": "No action"}
HAZARD_TITLES = {
    "frost": "Frost",
    "light_snow": "Light snow",
    "heavy_snow": "Heavy snow",
    "freezing_rain": "Freezing rain",
    "ice": "Ice has formed",
}
AMENDMENT_TEXTS = {
    "kept": "This repeats the earlier order, and is not a second treatment.",
    "changed": "This replaces the earlier order.",
    "cancelled": "This cancels the earlier order to treat.",
}
_NAMED_STATIONS = 3


def mechanism_text(mechanism: str) -> str:
    return MECHANISM_TEXTS[mechanism].label if mechanism in MECHANISM_TEXTS else mechanism.replace("_", " ")


def dose_text(dose: Dose | TableRow | None, display: Display) -> str:
    if dose is None:
        return "rate not known"
    return f"{f'{dose.passes} × ' if dose.passes > 1 else ''}{display.rate(dose.rate)} of {dose.material}"


def tonnes_text(tonnes: float | None) -> str:
    return DASH if tonnes is None else f"{tonnes:,.{1 if tonnes >= 1 else 2}f}\N{NO-BREAK SPACE}t"


def start_text(start: datetime | None, display: Display, at: float | None = None) -> str:
    """As of `at`, or else of now."""
    is_ahead = start is not None and start.timestamp() > (display.now if at is None else at)
    return f"start by {display.time(start)}" if is_ahead else "start at once"


def proposal_text(proposal: Proposal, display: Display) -> str:
    if proposal.action != "treat":
        return ACTION_TITLES[proposal.action]
    verb = "Treat again" if proposal.cause == "repeat" else "Treat"
    return f"{verb}: {dose_text(proposal.dose, display)}, {start_text(proposal.latest_start, display)}"


def entry_text(entry: Entry, display: Display) -> str:
    if entry.kind == "warning":
        return entry.note
    if entry.kind == "unmarked":
        return "The mark of treatment was taken off"
    if entry.kind == "treatment":
        return f"Treated at {display.time(entry.start or entry.time)}: {dose_text(entry.dose, display)}"
    if entry.action == "treat":
        return f"Treat: {dose_text(entry.dose, display)}, {start_text(entry.start, display, entry.time.timestamp())}"
    return ACTION_TITLES[entry.action or "none"]


def salt_text(salt: SaltLeft, display: Display) -> str:
    if salt.measured:
        left = f"The measured freezing point is {display.temperature(salt.freezing_point)}"
    elif salt.g_m2 is None:
        lacking = "the rain since is not known" if salt.rain_mm is None else "its rate or material is not known"
        left = f"The salt left cannot be estimated, as {lacking}"
    else:
        rain = f" after {salt.rain_mm:g}\N{NO-BREAK SPACE}mm of rain" if salt.rain_mm else ""
        left = f"An estimated {display.rate(salt.g_m2)} is left{rain}"
        left += f", enough for {display.temperature(salt.freezing_point)}"
    if salt.ice_seen:
        return f"{left}, but a station shows that it has not cleared the road."
    if salt.lasts_until is None:
        if not salt.is_risk_known:
            return f"{left}. Whether it will last cannot be told, as a station is unknown."
        lasts = "It is marked as treated beyond" if salt.g_m2 is None else "It should outlast"
        return f"{left}. {lasts} tonight's risk."
    if salt.lasts_until.timestamp() <= display.now:
        return f"{left}. That is no longer enough."
    lasts = "It is marked as treated until" if salt.g_m2 is None else "It should last until about"
    return f"{left}. {lasts} {display.about(salt.lasts_until)}."


def reason(proposal: Proposal, prospects: Sequence[Prospect], names: Mapping[str, str], display: Display) -> str:
    """Why the action is proposed, and then whatever should make the officer doubt it."""
    deciding = next((each for each in prospects if each.station == proposal.station), None)
    if deciding is None:
        return "It has no stations, so nothing is known of it."
    sentences = [_cause(proposal, deciding, names[deciding.station], display)]
    if proposal.action == "treat":
        sentences += _cautions(proposal, prospects, display)
    doubted = [f"{names[each.station]} ({each.doubt})" for each in prospects if each.doubt]
    if doubted:
        others = f" and {len(doubted) - _NAMED_STATIONS} more" if len(doubted) > _NAMED_STATIONS else ""
        sentences.append(f"Check by other means: {'; '.join(doubted[:_NAMED_STATIONS])}{others}.")
    return " ".join(sentences)


def _cause(proposal: Proposal, deciding: Prospect, name: str, display: Display) -> str:
    name += " (estimated)" if deciding.estimated else ""
    how = f": {mechanism_text(deciding.mechanism)}" if deciding.mechanism else ""
    risk = f"{percent(proposal.chance)} chance of ice at {name}{how}"
    if deciding.present.ice:
        risk = f"Ice now at {name}{how}"
    lowest = display.temperature(proposal.minimum)
    texts = {
        "salted": f"Treated already. Without the salt: {risk[0].lower()}{risk[1:]}",
        "repeat": f"The last treatment may not be enough. Without it: {risk[0].lower()}{risk[1:]}",
        "possible": f"{risk}. That is too low to treat on, and too high to ignore",
        "warned": f"{name} is under a warning of ice: {deciding.present.warning}",
        "unknown": "It cannot be called safe",
        "estimated": f"{name} has no measured road temperature, so it cannot be called safe",
        "dry": f"It falls to {lowest} at {name}, but should stay dry",
        "mild": f"It should stay above freezing: {lowest} at {name}",
    }
    return f"{capitalised(texts.get(proposal.cause, risk))}."


def _cautions(proposal: Proposal, prospects: Sequence[Prospect], display: Display) -> list[str]:
    cautions = []
    if proposal.dose is None:
        cautions.append("The table has no line for this hazard: choose the rate.")
    if proposal.beyond_table:
        cautions.append("That is colder than the table goes, so the rate is its coldest line's.")
    if proposal.minimum is not None and proposal.minimum < SALT_WORKS_DOWN_TO:
        cautions.append(f"Salt does little below {display.temperature(SALT_WORKS_DOWN_TO)}.")
    rain_until = max((each.rain_until for each in prospects if each.rain_until), default=None)
    if rain_until and rain_until.timestamp() > display.now:
        cautions.append(f"Rain is forecast until {display.time(rain_until)}, and will wash off what is spread before.")
    return cautions
