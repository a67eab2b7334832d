"""The kinds of alert that roadwatch raises about itself, for a whole group."""

from typing import NamedTuple

from roadwatch.telemetry.events import Severity


class GroupFault(NamedTuple):
    severity: Severity
    unhealthy: str = ""  # what `/healthz` says while it is open; empty if roadwatch is still doing its whole job
    blinds: bool = False  # no alert can be raised, so no road may be shown as safe


GROUP_FAULTS = {
    "settings_error": GroupFault("warning"),
    "worker_fault": GroupFault("critical", "a worker cannot analyse a group", blinds=True),
    "store_fault": GroupFault("warning", "history is not being kept whole"),
    "disk_low": GroupFault("warning"),
    "journal_filling": GroupFault("warning", "a worker's journal is filling up"),
    "journal_full": GroupFault("critical", "a worker has no room for vehicles' data"),
    "clock_fault": GroupFault("warning", "the server's clock seems to be wrong"),
    "clocks_skewed": GroupFault("warning"),
    "broker_loss": GroupFault("warning"),
    "newcomers_refused": GroupFault("warning"),
    "readings_refused": GroupFault("warning"),
    "worker_conflict": GroupFault("critical", "two workers have one group or one name"),
}
