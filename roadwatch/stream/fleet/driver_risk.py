"""Raises `driver_risk` when a driver's reliable rule holds, scores the trees on live hours, and asks for new ones."""

from collections import Counter

import msgspec
from msgspec.structs import replace

from roadwatch.models.bundle import Bundle
from roadwatch.models.driving.risk_trees import rule_text
from roadwatch.models.driving.risk_trees.hours import SPEED_FEATURES, Hour
from roadwatch.models.driving.risk_trees.periods import Calendar
from roadwatch.models.driving.risk_trees.scores import Outcome, advice_scores, tree_scores
from roadwatch.models.driving.risk_trees.trees import FleetTrees, LeafRule
from roadwatch.models.driving.stint import Stint
from roadwatch.models.settings import GroupSettings
from roadwatch.models.state import Pseudonymise, State
from roadwatch.stream.monitor import Outputs
from roadwatch.stream.retraining import retraining_due
from roadwatch.telemetry.events import Alert, ModelStatus, Rules, RuleText, moment
from roadwatch.telemetry.units import DAY_S, HOUR_S

KIND = "driver_risk"
WHOLE_FLEET = ""

_RULES_SHOWN = 20
_STINTS_FOR_SPEEDS = 3  # the first minutes' speeds say little about the hour's
_DAYS_WITHOUT_TREES = 1.0  # between attempts at training, so that a new fleet waits no longer than it must
_MAX_OUTCOMES = 10_000  # a bound, since devices can invent collision-avoidance types


class _DriverHour(msgspec.Struct):
    hour: Hour
    advised: str | None = None  # the alert that an advisory of this hour named


class DriverRiskState(State):
    bundle: str = ""  # the id of the bundle that is being scored
    drivers: dict[str, _DriverHour] = {}  # each one's present hour
    advised_trips: dict[str, str] = {}  # by device, the last trip that had an advisory
    now: float = 0.0
    reported: float = 0.0  # when the scores were last published
    predictions: list[tuple[Outcome, int]] = []
    advisories: list[tuple[Outcome, int]] = []
    retraining: float | None = None  # when it was last requested, or else when the first stint came
    last_driven: dict[str, float] = {}  # by driver: the trainer needs the names behind the stored keys

    def forget_driver(self, pseudonymise: Pseudonymise) -> None:
        self.drivers = {name: current for name, current in self.drivers.items() if pseudonymise(name) == name}
        self.last_driven = {name: time for name, time in self.last_driven.items() if pseudonymise(name) == name}


class _Model(msgspec.Struct):
    bundle: Bundle
    trees: FleetTrees
    calendar: Calendar


class DriverRisk:
    def __init__(self, group: str, settings: GroupSettings) -> None:
        self._group, self._settings = group, settings
        self._model: _Model | None = None
        self._state = DriverRiskState()
        self._predictions: Counter[Outcome] = Counter()
        self._advisories: Counter[Outcome] = Counter()

    def install(self, bundle: Bundle | None, out: Outputs) -> None:
        if bundle and bundle.kind != "drivers":
            return
        replaced = self._model
        if bundle is None:
            self._model = None
        else:
            trees = FleetTrees.from_bundle(bundle)
            self._model = _Model(bundle, trees, trees.calendar(self._settings))
            self._state.now = self._state.now or bundle.trained_until.timestamp()
            self._reset_scores_if_new(bundle)
            self._report(self._model, out)
        self._publish_rules(out, replaced)

    def observe(self, stint: Stint, out: Outputs) -> None:
        model, state = self._model, self._state
        state.now = stint.now
        self._consider_retraining(stint, out)
        if model is None:
            state.drivers.clear()
        if model is None or stint.late:
            return
        driver, when = stint.driver or stint.device, model.calendar.hour(stint.start)
        current = state.drivers.get(driver)
        if current is None or current.hour.when.start < when.start:
            if current:
                self._score(model, driver, current)
            current = state.drivers[driver] = _DriverHour(Hour.after(current.hour if current else None, when))
        if current.hour.when.start == when.start:  # or else the driver has since moved on, in another vehicle
            current.hour.add(stint)
            current.hour.expect(model.trees.expected(driver, stint.positions, stint.position_weight))
            if not stint.last and state.advised_trips.get(stint.device) != stint.trip:
                self._advise(model, driver, current, stint, out)
        if stint.now - state.reported >= HOUR_S:
            state.reported = stint.now
            self._score_idle_drivers(model, stint.start - DAY_S)
            self._report(model, out)

    def rewind(self, now: float) -> None:
        state = self._state
        state.now, state.reported = min(state.now, now), min(state.reported, now)
        state.retraining = state.retraining and min(state.retraining, now)
        state.last_driven = {name: min(time, now) for name, time in state.last_driven.items()}
        state.drivers = {name: current for name, current in state.drivers.items() if current.hour.when.start <= now}

    def forget_idle_drivers(self, before: float) -> None:
        self._state.last_driven = {name: time for name, time in self._state.last_driven.items() if time >= before}

    def snapshot(self) -> DriverRiskState:
        return replace(self._state, predictions=[*self._predictions.items()], advisories=[*self._advisories.items()])

    def restore(self, state: DriverRiskState) -> None:
        self._state = state
        self._predictions, self._advisories = Counter(dict(state.predictions)), Counter(dict(state.advisories))
        if self._model:
            self._reset_scores_if_new(self._model.bundle)

    def _consider_retraining(self, stint: Stint, out: Outputs) -> None:
        state, now, days = self._state, stint.now, self._settings.trees.retrain_days
        if stint.driver:
            state.last_driven[stint.driver] = stint.end
        if state.retraining is None:
            state.retraining = now
        every_s = DAY_S * (days if self._model else min(days, _DAYS_WITHOUT_TREES))
        if request := retraining_due(self._group, "drivers", now, state.retraining, every_s):
            state.retraining = now
            out.events.append(request)

    def _publish_rules(self, out: Outputs, replaced: _Model | None) -> None:
        time = moment(self._state.now)
        trees = {WHOLE_FLEET: self._model.trees.fleet, **self._model.trees.drivers} if self._model else {}
        for driver, tree in trees.items():
            texts = [self._rule_text(rule) for rule in tree.reliable_rules[:_RULES_SHOWN]]
            out.events.append(Rules(group=self._group, time=time, driver=driver, rules=texts))
        for driver in (WHOLE_FLEET, *replaced.trees.drivers) if replaced else ():
            if driver not in trees:
                out.events.append(Rules(group=self._group, time=time, driver=driver, rules=[], has_tree=False))

    def _reset_scores_if_new(self, bundle: Bundle) -> None:
        if self._state.bundle != bundle.id:
            self._state.bundle = bundle.id
            for current in self._state.drivers.values():
                current.hour.expected.clear()
            self._predictions.clear()
            self._advisories.clear()

    def _advise(self, model: _Model, driver: str, current: _DriverHour, stint: Stint, out: Outputs) -> None:
        if not model.trees.of(driver).reliable_rules:
            return
        features = current.hour.features()
        if current.hour.stint_count < _STINTS_FOR_SPEEDS:
            features = {name: value for name, value in features.items() if name not in SPEED_FEATURES}
        rule = model.trees.advice(driver, features)
        if rule is None:
            return
        self._state.advised_trips[stint.device] = stint.trip
        current.advised = rule.label
        is_own, time = driver in model.trees.drivers, moment(stint.end)
        conditions = rule_text.circumstances(rule, self._settings.speed_unit)
        message = (
            f"Watch for {rule_text.alert_name(rule.label)}. {conditions}, that was "
            f"{'this driver' if is_own else 'the fleet'}'s commonest alert in {rule.hits} of {rule.hours} hours."
        )
        evidence = {
            "behaviour": rule.label,
            "conditions": conditions,
            "tree": "driver" if is_own else "fleet",
            "hours": rule.hours,
            "confidence": rule.hits / rule.hours,
            "lift": rule.lift,
            "bundle": model.bundle.id,
        }
        alert = Alert.new(self._group, stint.device, KIND, "info", time)
        alert.driver, alert.lat, alert.lon = stint.driver, stint.lat, stint.lon
        out.events.append(replace(alert, end=time, message=message, evidence=evidence))

    def _score_idle_drivers(self, model: _Model, before: float) -> None:
        drivers = self._state.drivers
        for driver in [driver for driver, current in drivers.items() if current.hour.when.start < before]:
            self._score(model, driver, drivers.pop(driver))

    def _score(self, model: _Model, driver: str, current: _DriverHour) -> None:
        hour, usual = current.hour, model.trees.usual_of(driver)
        # Hours that the trees were trained on, as in a replay, are not scored: the score would be too good.
        if hour.when.start <= model.bundle.trained_until.timestamp() or len(self._predictions) >= _MAX_OUTCOMES:
            return
        (predicted,) = model.trees.of(driver).predict([hour.features()])
        self._predictions[Outcome(hour.label, predicted, usual)] += 1
        if current.advised:
            self._advisories[Outcome(hour.label, current.advised, usual)] += 1

    def _report(self, model: _Model, out: Outputs) -> None:
        out.events.append(
            ModelStatus(
                group=self._group,
                kind="drivers",
                bundle=model.bundle.id,
                time=moment(self._state.now),
                trained_until=model.bundle.trained_until,
                scores=tree_scores(self._predictions) + advice_scores(self._advisories),
            )
        )

    def _rule_text(self, rule: LeafRule) -> RuleText:
        text = rule_text.sentence(rule, self._settings.speed_unit)
        return RuleText(text, rule.hours, rule.hits / rule.hours, rule.lift)
