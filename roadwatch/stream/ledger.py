"""The engines of all groups, made durable by the journal."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from functools import lru_cache

from roadwatch.models.bundle import Bundle, BundleKind
from roadwatch.models.settings import GroupSettings
from roadwatch.store.bundles import Bundles, load_bundle
from roadwatch.store.group_settings import resolve
from roadwatch.store.journal import Changes, Journal
from roadwatch.store.packing import pack, unpack
from roadwatch.stream.engine import Engine
from roadwatch.stream.inputs import Input, Swap, Tick, pack_input, unpack_input
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.telemetry.errors import RoadwatchError
from roadwatch.telemetry.events import Quarantined, moment

log = logging.getLogger(__name__)

# A snapshot is due when replaying the inputs since the last would take longer than about a second or two.
SNAPSHOT_AFTER_BYTES = 32 << 20
SNAPSHOT_AFTER_INPUTS = 2000
SNAPSHOT_AFTER_S = 600.0


def _usable(bundle: Bundle) -> Bundle:
    """Sound checksums do not show that this release can read the models, and a monitor finds out too late."""
    if bundle.kind == "pavement":
        from roadwatch.models.pavement.model import PavementModel

        PavementModel.of(bundle)
    else:
        from roadwatch.models.driving.risk_trees.trees import FleetTrees

        FleetTrees.from_bundle(bundle)
    return bundle


class Ledger:
    """State is a group's last snapshot plus its inputs since, so a crash can lose only what was never committed."""

    def __init__(self, journal: Journal, group_settings: Callable[[str], GroupSettings], bundles: Bundles) -> None:
        self._journal, self._group_settings, self._bundles = journal, group_settings, bundles
        self._load_bundle = lru_cache(maxsize=8)(self._read_bundle)
        self._unsaved_bytes: Counter[str] = Counter()
        self._unsaved_inputs: Counter[str] = Counter()
        self._saved_at: dict[str, float] = {}
        self._snapshot_bytes: Counter[str] = Counter()
        self._pointer_fault = ""
        self.engines = {group: self._recovered(group) for group in journal.groups()}

    def engine(self, group: str, changes: Changes) -> Engine:
        if group not in self.engines:
            self.engines[group] = self.new_engine(group)
            for swap in self.swaps_due(group):
                self.apply(group, swap, Outputs(), changes)
        return self.engines[group]

    def new_engine(self, group: str, warm_until: float = float("-inf")) -> Engine:
        return Engine(group, resolve(self._group_settings(group)), self._load_bundle, warm_until)

    def apply(self, group: str, item: Input, out: Outputs, changes: Changes) -> None:
        engine, mine = self.engine(group, changes), Outputs()
        try:
            engine.apply(item, mine)
        except RoadwatchError:
            raise
        except Exception as error:
            # A fault of ours must not stop the other groups, nor this one each time the same input is replayed.
            log.exception("Group %s: an input was stored without being analysed.", group)
            self.engines[group] = self._recovered(group, [body for owner, body in changes.inputs if owner == group])
            self._saved_at[group] = -SNAPSHOT_AFTER_S
            reason = f"stored but not analysed, because of a fault in roadwatch: {error!r}"
            out.events.append(Quarantined(group=group, device="worker", time=moment(engine.now), reason=reason))
            out.readings += [item.readings] if isinstance(item, Arrivals) else []
            return
        out.readings += mine.readings
        out.events += mine.events
        if type(item) is not Tick or mine.events:  # the next input would repeat whatever a silent tick did
            body = pack_input(item)
            changes.inputs.append((group, body))
            self._unsaved_bytes[group] += len(body)
            self._unsaved_inputs[group] += 1

    def swaps_due(self, group: str) -> list[Swap]:
        """A swap for each live pointer that has moved to a sound bundle."""
        engine, swaps = self.engines[group], []
        for kind, present in engine.bundle_ids.items():
            try:
                live = self._bundles.live_id(kind, group)
            except RoadwatchError as error:
                if str(error) != self._pointer_fault:
                    log.error("%s. The present models stay in use.", error)
                self._pointer_fault = str(error)
                continue
            if live != present and (live is None or self._load_bundle(kind, live)):
                swaps.append(Swap(engine.now, kind, live))
        return swaps

    def save_due(self, changes: Changes) -> None:
        """At most one group a call, which spreads the cost."""
        now = time.monotonic()
        for group, inputs in self._unsaved_inputs.items():
            large = self._unsaved_bytes[group] > max(SNAPSHOT_AFTER_BYTES, 4 * self._snapshot_bytes[group])
            old = now - self._saved_at.setdefault(group, now) > SNAPSHOT_AFTER_S
            if large or old or inputs > SNAPSHOT_AFTER_INPUTS:
                self.save(group, changes)
                return

    def save(self, group: str, changes: Changes) -> None:
        """Call it after the group's last input of this transaction."""
        changes.snapshots[group] = pack(self.engines[group].snapshot())
        self._snapshot_bytes[group], self._saved_at[group] = len(changes.snapshots[group]), time.monotonic()
        del self._unsaved_bytes[group], self._unsaved_inputs[group]

    def _recovered(self, group: str, uncommitted: list[bytes] | None = None) -> Engine:
        engine = self.new_engine(group)
        if snapshot := self._journal.snapshot(group):
            engine.restore(unpack(snapshot))
        self._unsaved_bytes[group] = self._unsaved_inputs[group] = 0
        for bodies in (self._journal.inputs(group), uncommitted or ()):
            for body in bodies:
                engine.apply(unpack_input(body), Outputs())
                self._unsaved_bytes[group] += len(body)
                self._unsaved_inputs[group] += 1
        return engine

    def _read_bundle(self, kind: BundleKind, bundle_id: str) -> Bundle | None:
        try:
            return _usable(load_bundle(self._bundles.folder(kind, bundle_id)))
        except Exception as error:  # the models' libraries raise what they like
            log.error("The %s bundle %s is not used: %s", kind, bundle_id, error)
            return None
