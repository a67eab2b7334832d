"""Mines a fleet's recent driving for conditions in which some alert is unusually common."""

import math
from collections import Counter
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from roadwatch.models.driving.risk_trees import gate
from roadwatch.models.driving.risk_trees.periods import Calendar, SpeedBands
from roadwatch.models.driving.risk_trees.rule_text import alert_name, roads_name
from roadwatch.models.driving.stint import STINT_S, Stint
from roadwatch.models.rules.apriori import association_rules
from roadwatch.models.rules.bitsets import as_mask
from roadwatch.models.rules.incremental import IncrementalMiner, IncrementalMinerState
from roadwatch.models.rules.results import Rule
from roadwatch.models.rules.significance import MIN_CLUSTERS, Finding, Key, Threshold, key_of, significant_rules
from roadwatch.models.rules.transactions import Item, Transactions, numbering, starts_of
from roadwatch.models.settings import GroupSettings
from roadwatch.models.state import State
from roadwatch.stream.monitor import Outputs
from roadwatch.telemetry.events import Alert, Rules, RuleText, moment
from roadwatch.telemetry.readings import Floats
from roadwatch.telemetry.units import DAY_S, HOUR_S

KIND = "emerging_risk"

_ALERT = "alert"
_PHRASES = {
    "vehicle": "for {}",
    "area": "in {}",
    "road_kind": "on {}",
    "period": "in the {}",
    "speed": "at {}",
    "road": "on {} roads",
}
_MAX_BODY = 2
_MAX_KINDS = 32  # a bound, since devices can invent collision-avoidance types
_MIN_SHARE_OF_ALERTS = 0.001  # bounds the search in a large fleet
# Mining costs in proportion to the window, so an hourly pass waits for this many new stints. A daily one does not.
_MIN_NEW_STINTS, _MIN_NEW_SHARE = 100, 0.02
_PASSES_PER_MONTH = 31 * 24


class _OpenAlert(msgspec.Struct):
    alert: Alert
    confirmed: float  # when mining last found its rule


class EmergingRiskState(State):
    miner: IncrementalMinerState
    held: list[tuple[list[tuple[str, str]], tuple[str, str], _OpenAlert]]  # each with its rule's body and head
    mined_at: float
    stints_wanted: int


class EmergingRisk:
    """Time here is that of the newest stint, so an old recording is mined as it would have been when live."""

    def __init__(self, group: str, settings: GroupSettings) -> None:
        self._group, self._settings = group, settings.mining
        self._min_lift = settings.trees.min_lift
        self._calendar, self._bands = Calendar(settings), SpeedBands(settings)
        self._miner = IncrementalMiner(self._settings.window_stints, self._settings.window_days * DAY_S)
        self._open: dict[Key, _OpenAlert] = {}
        self._mined_at = -math.inf
        self._stints_wanted = 0

    def observe(self, stint: Stint, out: Outputs) -> None:
        items = [("vehicle", stint.device), ("period", self._calendar.hour(stint.start).period)]
        if band := self._bands.name(stint.mean_speed):
            items.append(("speed", band))
        if stint.area:
            items.append(("area", stint.area))
        if stint.road_kind:
            items.append(("road_kind", stint.road_kind))
        if stint.road_state != "normal":
            items.append(("road", stint.road_state))
        if stint.alerts:
            items += [(_ALERT, kind) for kind in dict.fromkeys(stint.alerts)]
        self._miner.learn_one(items, stint.end)
        self._stints_wanted -= 1
        if self._miner.newest - self._mined_at >= (DAY_S if self._stints_wanted > 0 else HOUR_S):
            self._mine(stint.now, out)

    def rewind(self, now: float) -> None:
        if self._miner.newest > now + DAY_S:  # true stints would count as too old
            self._miner = IncrementalMiner(self._miner.window, self._miner.max_age)
        self._mined_at = min(self._mined_at, now)
        for held in self._open.values():
            held.confirmed = min(held.confirmed, now)

    def snapshot(self) -> EmergingRiskState:
        held = [(sorted(body), head, held) for (body, head), held in self._open.items()]
        return EmergingRiskState(self._miner.snapshot(), held, self._mined_at, self._stints_wanted)

    def restore(self, state: EmergingRiskState) -> None:
        self._miner.restore(self._with_current_periods(state.miner))
        self._open = {(frozenset(body), head): held for body, head, held in state.held}
        self._mined_at, self._stints_wanted = state.mined_at, state.stints_wanted

    def _with_current_periods(self, miner: IncrementalMinerState) -> IncrementalMinerState:
        """Names each stored stint's period again, since the time zone or the periods may have changed."""
        code_of, codes = numbering([tuple(item) for item in miner.items]), miner.codes.copy()
        slots, slot_of_row = np.unique(miner.times // STINT_S, return_inverse=True)
        periods = [code_of["period", self._calendar.hour(slot * STINT_S).period] for slot in slots]
        codes[starts_of(miner.lengths)[:-1] + 1] = np.array(periods)[slot_of_row]  # each row's second item
        return replace(miner, items=list(code_of), codes=codes)

    def _mine(self, now: float, out: Outputs) -> None:
        time = self._mined_at = self._miner.newest
        data, times = self._miner.contents()
        self._stints_wanted = max(_MIN_NEW_STINTS, int(_MIN_NEW_SHARE * len(data)))
        had_rules = bool(self._open)
        for finding in self._findings(data, times):
            key, description = key_of(finding.rule), _describe(finding)
            if key in self._open:
                self._open[key] = _OpenAlert(replace(self._open[key].alert, **description), time)
            else:
                self._open[key] = _OpenAlert(self._new_alert(key, description, time, late=now - time > HOUR_S), time)
                out.events.append(self._open[key].alert)
        for key in [key for key, held in self._open.items() if _is_over(key, time - held.confirmed)]:
            out.events.append(replace(self._open.pop(key).alert, end=moment(time), revision=1))
        if had_rules or self._open:
            rules = [_rule_text(held.alert) for held in self._open.values()]
            out.events.append(Rules(group=self._group, time=moment(time), driver=None, rules=rules))

    def _findings(self, data: Transactions, times: Floats) -> list[Finding]:
        counts = zip(data.items, np.bincount(data.codes, minlength=len(data.items)).tolist(), strict=True)
        occurrences = Counter({item: count for item, count in counts if count})
        alerts = Counter({item: n for item, n in occurrences.items() if item[0] == _ALERT and n >= MIN_CLUSTERS})
        if not alerts or not self._settings.max_rules:
            return []
        heads = sorted(item for item, _ in alerts.most_common(_MAX_KINDS))
        min_count = max(MIN_CLUSTERS, _MIN_SHARE_OF_ALERTS * alerts.total())
        rules = association_rules(data, heads, min_count / len(data), 0, max_body=_MAX_BODY, prune_redundant=False)
        allowed = [gate.actionable_features(kind) for _, kind in heads]
        may_name = [[field in features for features in allowed] for field, _ in rules.items]
        actionable = np.array([*may_name, [True] * len(heads)])[rules.bodies, rules.head[:, None]].all(axis=1)

        # Each rule that could have been found, in each pass that could have run, takes a share of the false alerts.
        values = Counter(field for field, _ in occurrences if field != _ALERT)
        bodies = np.poly([-count for count in values.values()])[1 : _MAX_BODY + 1].sum()
        level = self._settings.false_alerts_per_month / (_PASSES_PER_MONTH * bodies * len(heads))
        vehicles = data.codes[data.starts[:-1]]  # each row's first item
        _, vehicle_day = np.unique(times // DAY_S * len(data.items) + vehicles, return_inverse=True)
        threshold = Threshold(level, self._settings.min_ratio)
        found = significant_rules(rules[actionable], data, vehicle_day, threshold, self._open, self._settings.max_rules)
        return [finding for finding in found if self._passes_gate(finding.rule, data, times, vehicles)]

    def _passes_gate(self, rule: Rule, data: Transactions, times: Floats, vehicles: Any) -> bool:
        """A rule may be about one vehicle, so the usual rate is the fleet's."""
        head, *body = data.bits([rule.head, *rule.body])
        covered, everyone = as_mask(np.bitwise_and.reduce(body), len(data)), np.zeros(len(data), np.int64)
        cases = gate.Cases(times, vehicles, everyone, np.ones(len(data)), as_mask(head, len(data)))
        if key_of(rule) in self._open:
            return not gate.has_faded(cases, covered, self._min_lift)
        return gate.is_reliable(cases, covered, gate.last_third(times[covered]), self._min_lift)

    def _new_alert(self, key: Key, description: dict[str, Any], time: float, late: bool) -> Alert:
        body, (_, behaviour) = key
        device, detail = dict(body).get("vehicle", ""), _rule_name(body, behaviour)
        return replace(Alert.new(self._group, device, KIND, "info", moment(time), detail), late=late, **description)


def _is_over(key: Key, unconfirmed_s: float) -> bool:
    """A rule has a day's grace, since in a large fleet the window may be too short to hold every period at once.

    One that an earlier release raised may not be actionable, and has none.
    """
    body, (_, behaviour) = key
    return unconfirmed_s > DAY_S or not gate.is_actionable(dict(body), behaviour)


def _rule_name(body: Any, behaviour: str) -> str:
    conditions: dict[str, Item] = dict(body)
    if "road_kind" in conditions:
        conditions["road_kind"] = roads_name(str(conditions["road_kind"]))
    phrases = [phrase.format(conditions[field]) for field, phrase in _PHRASES.items() if field in conditions]
    return " ".join([behaviour[:1].upper() + behaviour[1:].replace("_", " "), *phrases])


def _describe(finding: Finding) -> dict[str, Any]:
    rule, behaviour = finding.rule, finding.rule.head[1]
    name = _rule_name(rule.body, alert_name(behaviour))
    message = (
        f"{name}: in {rule.hits:,} of {rule.body_count:,} five-minute stretches "
        f"({rule.confidence:.1%}), against {finding.rate_otherwise:.1%} otherwise"
    )
    evidence = {
        "behaviour": behaviour,
        "conditions": dict(sorted(rule.body)),
        "count": rule.hits,
        "stints": rule.body_count,
        "vehicle_days": finding.clusters,
        "confidence": rule.confidence,
        "rate_otherwise": finding.rate_otherwise,
        "lift": rule.lift,
    }
    return {"message": message, "evidence": evidence}


def _rule_text(alert: Alert) -> RuleText:
    evidence = alert.evidence
    text = _rule_name(evidence["conditions"], alert_name(evidence["behaviour"]))
    return RuleText(text, evidence["count"], evidence["confidence"], evidence["lift"])
