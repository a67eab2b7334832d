"""Advises when the conditions of a reliable rule of a driver's tree hold, and follows how well the trees do."""

from collections import Counter

import msgspec
from msgspec.structs import replace

from roadwatch.models.bundle import Bundle
from roadwatch.models.driving.risk_trees import rule_text
from roadwatch.models.driving.risk_trees.hours import SPEED_FEATURES, Hour, Stretch
from roadwatch.models.driving.risk_trees.periods import HOUR_S, Calendar
from roadwatch.models.driving.risk_trees.scores import Outcome, advice_scores, tree_scores
from roadwatch.models.driving.risk_trees.trees import FleetTrees, Habit
from roadwatch.models.driving.stint import Stint
from roadwatch.models.settings import GroupSettings
from roadwatch.models.state import Pseudonymise, State
from roadwatch.stream.monitor import Outputs
from roadwatch.telemetry.events import Alert, ModelStatus, Rules, RuleText, event_id, moment

KIND = "driver_risk"
WHOLE_FLEET = ""

_RULES_SHOWN = 20
_STRETCHES_FOR_SPEEDS = 3  # the first minutes' speeds say little about the hour's
_HOUR_KEPT_S = 24 * HOUR_S
_MAX_OUTCOMES = 10_000  # devices name their own collision-avoidance types


class _Watched(msgspec.Struct):
    hour: Hour
    advised: str | None = None  # the alert that an advisory of this hour named


class DriverRiskState(State):
    bundle: str = ""  # the id of the bundle that is being scored
    drivers: dict[str, _Watched] = {}
    advised_trips: dict[str, str] = {}  # by device
    now: float = 0.0
    reported: float = 0.0
    predictions: list[tuple[Outcome, int]] = []
    advisories: list[tuple[Outcome, int]] = []

    def forget_driver(self, pseudonymise: Pseudonymise) -> None:
        self.drivers = {name: watched for name, watched in self.drivers.items() if pseudonymise(name) == name}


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
        shown = [WHOLE_FLEET, *self._model.trees.drivers] if self._model else []
        habits: dict[str, list[Habit]] = {driver: [] for driver in shown}
        if bundle is None:
            self._model = None
        else:
            trees = FleetTrees.from_bundle(bundle)
            self._model = _Model(bundle, trees, trees.calendar(self._settings))
            habits |= {driver: tree.habits for driver, tree in {WHOLE_FLEET: trees.fleet, **trees.drivers}.items()}
            self._state.now = self._state.now or bundle.trained_until.timestamp()
            self._score_from_here(bundle)
            self._report(self._model, out)
        for driver, listed in habits.items():
            rules = [self._rule_text(habit) for habit in listed[:_RULES_SHOWN]]
            out.events.append(Rules(group=self._group, time=moment(self._state.now), driver=driver, rules=rules))

    def observe(self, stint: Stint, out: Outputs) -> None:
        model, state = self._model, self._state
        state.now = stint.now
        if model is None:
            state.drivers.clear()
        if model is None or stint.late:
            return
        driver, when = stint.driver or stint.device, model.calendar.hour(stint.start)
        watched = state.drivers.get(driver)
        if watched is None or watched.hour.when.start < when.start:
            if watched:
                self._score(model, driver, watched)
            watched = state.drivers[driver] = _Watched(Hour.after(watched.hour if watched else None, when))
        if watched.hour.when.start == when.start:  # or else the driver has since moved on, in another vehicle
            watched.hour.add(msgspec.convert(stint, Stretch, from_attributes=True))
            watched.hour.expect(model.trees.expected(driver, stint.spots, stint.spot_weight))
            if not stint.last and state.advised_trips.get(stint.device) != stint.trip:
                self._advise(model, driver, watched, stint, out)
        if stint.now - state.reported >= HOUR_S:
            state.reported = stint.now
            for gone in [name for name, w in state.drivers.items() if stint.start - w.hour.when.start > _HOUR_KEPT_S]:
                self._score(model, gone, state.drivers.pop(gone))
            self._report(model, out)

    def snapshot(self) -> DriverRiskState:
        return replace(self._state, predictions=[*self._predictions.items()], advisories=[*self._advisories.items()])

    def restore(self, state: DriverRiskState) -> None:
        self._state = state
        self._predictions, self._advisories = Counter(dict(state.predictions)), Counter(dict(state.advisories))
        if self._model:
            self._score_from_here(self._model.bundle)

    def _score_from_here(self, bundle: Bundle) -> None:
        if self._state.bundle != bundle.id:
            self._state.bundle = bundle.id
            for watched in self._state.drivers.values():
                watched.hour.expected.clear()
            self._predictions.clear()
            self._advisories.clear()

    def _advise(self, model: _Model, driver: str, watched: _Watched, stint: Stint, out: Outputs) -> None:
        if not model.trees.of(driver).reliable_habits:
            return
        features = watched.hour.features()
        if watched.hour.stretches < _STRETCHES_FOR_SPEEDS:
            features = {name: value for name, value in features.items() if name not in SPEED_FEATURES}
        habit = model.trees.advice(driver, features)
        if habit is None:
            return
        self._state.advised_trips[stint.device] = stint.trip
        watched.advised = habit.label
        is_own, time = driver in model.trees.drivers, moment(stint.end)
        conditions = rule_text.circumstances(habit, self._settings.speed_unit)
        message = (
            f"Watch for {rule_text.alert_name(habit.label)}. {conditions}, that was "
            f"{'this driver' if is_own else 'the fleet'}'s commonest alert in {habit.hits} of {habit.hours} hours."
        )
        evidence = {
            "behaviour": habit.label,
            "conditions": conditions,
            "tree": "driver" if is_own else "fleet",
            "hours": habit.hours,
            "confidence": habit.hits / habit.hours,
            "lift": habit.lift,
            "bundle": model.bundle.id,
        }
        out.events.append(
            Alert(
                group=self._group,
                id=event_id(self._group, stint.device, KIND, time),
                kind=KIND,
                severity="info",
                device=stint.device,
                driver=stint.driver,
                start=time,
                end=time,
                message=message,
                evidence=evidence,
                lat=stint.lat,
                lon=stint.lon,
            )
        )

    def _score(self, model: _Model, driver: str, watched: _Watched) -> None:
        hour, usual = watched.hour, model.trees.usual_of(driver)
        # Hours that the trees learned from, as in a replay, would flatter them.
        if hour.when.start <= model.bundle.trained_until.timestamp() or len(self._predictions) >= _MAX_OUTCOMES:
            return
        (predicted,) = model.trees.of(driver).predict([hour.features()])
        self._predictions[Outcome(hour.label, predicted, usual)] += 1
        if watched.advised:
            self._advisories[Outcome(hour.label, watched.advised, usual)] += 1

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

    def _rule_text(self, habit: Habit) -> RuleText:
        text = rule_text.sentence(habit, self._settings.speed_unit)
        return RuleText(text, habit.hours, habit.hits / habit.hours, habit.lift)
