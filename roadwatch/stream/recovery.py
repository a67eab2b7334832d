"""A group's state in the journal: its last snapshot, and the inputs since."""

import time
from collections.abc import Callable, Iterable
from itertools import chain

from roadwatch.models.settings import ResolvedSettings
from roadwatch.store.group_settings import open_network
from roadwatch.store.journal import Changes, Journal
from roadwatch.store.snapshots import pack_snapshot, unpack_snapshot
from roadwatch.stream.engine import Engine, EngineState, LoadBundle
from roadwatch.stream.inputs import Input, NewSettings, pack_input, unpack_input
from roadwatch.stream.monitor import Outputs

# A snapshot is due when replaying the inputs since the last would take longer than a second or two.
SNAPSHOT_AFTER_BYTES = 32 << 20
SNAPSHOT_AFTER_INPUTS = 2000
SNAPSHOT_AFTER_S = 600.0


class StateLog:
    def __init__(self, group: str, journal: Journal) -> None:
        self._group, self._journal = group, journal
        self.needs_snapshot = False  # in the next commit
        self._inputs = self._input_bytes = self._snapshot_bytes = 0
        self._saved_at = time.monotonic()

    def stored(self) -> EngineState:
        """The last snapshot. Its settings are the latest, since a change of settings is followed by a snapshot."""
        body = self._journal.snapshot(self._group)
        return unpack_snapshot("group", body, EngineState) if body else EngineState()

    def recover(
        self, todays_settings: Callable[[], ResolvedSettings], load_bundle: LoadBundle, pending: Iterable[bytes] = ()
    ) -> Engine:
        """The engine as of the last commit, and then of the `pending` inputs.

        Today's settings are used only for a new group, and for state in format 1, which has none. Today's road map
        stands in for one that is gone, as after a restore.
        """
        state = self.stored()
        self.needs_snapshot = state.settings is None  # or the inputs would be replayed under other settings
        if state.settings and state.settings.road_map and open_network(state.settings.road_map) is None:
            state.settings.road_map, self.needs_snapshot = todays_settings().road_map, True
        engine = Engine(self._group, state.settings or todays_settings(), load_bundle)
        engine.restore(state)
        self._inputs = self._input_bytes = 0
        for body in chain(self._journal.inputs(self._group), pending):
            engine.apply(unpack_input(body), Outputs())  # its outputs were committed with it
            self._count(body)
        return engine

    def append(self, item: Input, changes: Changes) -> None:
        changes.inputs.append((self._group, body := pack_input(item)))
        self.needs_snapshot |= isinstance(item, NewSettings)
        self._count(body)

    def snapshot_is_due(self) -> bool:
        large = self._input_bytes > max(SNAPSHOT_AFTER_BYTES, 4 * self._snapshot_bytes)
        old = self._inputs and time.monotonic() - self._saved_at > SNAPSHOT_AFTER_S
        return bool(large or old or self._inputs > SNAPSHOT_AFTER_INPUTS)

    def save(self, state: EngineState, changes: Changes) -> None:
        """Call it after the group's last input of this transaction."""
        body = changes.snapshots[self._group] = pack_snapshot("group", state)
        self._snapshot_bytes, self._saved_at, self.needs_snapshot = len(body), time.monotonic(), False
        self._inputs = self._input_bytes = 0

    def _count(self, body: bytes) -> None:
        self._inputs += 1
        self._input_bytes += len(body)
