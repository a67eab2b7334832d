"""All that stands between the broker and decoding: who is heard now, who waits, and who is refused or forgotten."""

from roadwatch.broker import topics
from roadwatch.broker.claims import RIVAL_LASTS_S, Claims
from roadwatch.broker.losses import Losses
from roadwatch.broker.message import Message
from roadwatch.broker.session import Session
from roadwatch.store.journal import Changes, Journal
from roadwatch.stream.cycle.decode import DecodedMessages, Decoder, Departed
from roadwatch.stream.groups import Groups
from roadwatch.stream.held_messages import HeldMessages
from roadwatch.stream.publishers import TOO_MANY_GROUPS, Publisher
from roadwatch.stream.quarantine import REFUSED_GROUPS, Quarantine
from roadwatch.stream.settings import CurrentSettings
from roadwatch.stream.subscriptions import Subscriptions
from roadwatch.telemetry.units import HOUR_S

UPKEEP_EVERY_S = 1.0
LONGEST_CYCLE_S = 60.0  # more than this between two cycles is downtime, or a leap of the clock


class Senders:
    def __init__(self, groups: Groups, session: Session, journal: Journal, *, embedded: bool) -> None:
        """`embedded` says that the broker is this process's own, which puts plain JSON in the journal."""
        name = groups.settings.worker.name
        self.quarantine = Quarantine(groups.has_page)
        self._groups, self._held = groups, HeldMessages(journal)
        self._decoder = Decoder(groups.publishers_of, self.quarantine, self._held)
        self._subscriptions = Subscriptions(session, groups, embedded=embedded)
        self._losses = None if embedded else Losses(session, name, journal)
        self._claims = Claims(session, name, retain=not embedded)
        self._settings: CurrentSettings | None = None
        self._last_cycle: float | None = None
        self._running_s = self._kept_up_s = 0.0
        self._loss, self._loss_until_s = "", 0.0

    def decode(self, messages: list[Message], now: float, changes: Changes) -> DecodedMessages:
        """`messages` are those that the cycle will confirm. What waited in the journal goes before them."""
        groups, held = self._groups, self._held
        elapsed = 0.0 if self._last_cycle is None else now - self._last_cycle
        self._running_s, self._last_cycle = self._running_s + min(max(elapsed, 0), LONGEST_CYCLE_S), now
        if self._settings is not groups.settings:
            self._settings, held.limit_bytes = groups.settings, groups.settings.worker.max_held_mb * 1e6
            self._decoder.forget_routes()
        self._subscriptions.update(is_idle=not messages)
        departed = self._keep_up(changes) if self._running_s >= self._kept_up_s + UPKEEP_EVERY_S else {}

        waited = held.release(self._publisher_of, now, changes) + held.from_inbox(changes)
        decoded = self._decoder.decode(waited + self._subscriptions.own(messages), now)
        held.save(changes)
        self._watch_broker(messages, decoded.notices, now, changes)

        self._refuse_surplus_groups(decoded, now)
        for name, devices in departed.items():
            self._decoder.messages_of(name, decoded, now).items.insert(0, Departed(devices))
        if groups.drop_unused(decoded.of_group, changes):
            self._decoder.forget_routes()
        return decoded

    def _watch_broker(self, messages: list[Message], notices: list[Message], now: float, changes: Changes) -> None:
        """Looks for lost messages and for rival workers."""
        if self._losses and (loss := self._losses.check(messages, notices, now, changes)):
            self._loss, self._loss_until_s = loss, self._running_s + HOUR_S
        active = [group for group in self._groups if group.is_active]
        for name, problem in self._claims.exchange([group.name for group in active], notices, self._running_s):
            self._groups.publishers_of(name).problems.note("worker_conflict", problem, RIVAL_LASTS_S)

    def _keep_up(self, changes: Changes) -> dict[str, list[str]]:
        """Returns the devices that leave each group."""
        seconds, self._kept_up_s = self._running_s - self._kept_up_s, self._running_s
        if departed := self._groups.age(seconds, changes):
            self._decoder.forget_routes()
        if (seconds_left := self._loss_until_s - self._running_s) > 0:
            for group in self._groups:
                if group.publishers.has_sent_plain:  # agents lose nothing
                    group.publishers.problems.note("broker_loss", self._loss, seconds_left)
        return departed

    def _publisher_of(self, topic: str) -> Publisher | None:
        """None while its group is not this worker's."""
        group, device, _ = topics.parts(topic)
        try:
            return self._groups.publishers_of(group)[device]
        except ValueError:
            return None

    def _refuse_surplus_groups(self, decoded: DecodedMessages, now: float) -> None:
        """Only now is it known which new groups have sent more than rubbish."""
        inactive = {group.name for group in self._groups if not group.is_active}
        new = [name for name, own in decoded.of_group.items() if name in inactive and own.has_good_input()]
        for name in self._groups.refuse_surplus(new) if new else ():
            del decoded.of_group[name]
            self.quarantine.add(REFUSED_GROUPS, name, TOO_MANY_GROUPS, now)
            self._decoder.forget_routes()
