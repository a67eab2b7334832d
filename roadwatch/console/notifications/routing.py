"""Which alerts each recipient wants, and what is misspelt in their filters."""

import sqlite3
from collections.abc import Callable, Collection
from difflib import get_close_matches
from functools import lru_cache

from roadwatch.console.core import Console, is_group_fault
from roadwatch.console.settings import ALL_GROUPS, Recipient
from roadwatch.models.settings import GroupSettings
from roadwatch.telemetry.alert_kinds import ALERT_KINDS
from roadwatch.telemetry.events import SEVERITIES, Alert
from roadwatch.telemetry.group_faults import GROUP_FAULTS


class Filter:
    """One recipient's `groups`, `kinds` and `min_severity`.

    An unknown kind cannot be refused, since a device may yet raise it. Nor may it silence anyone, so it also stands
    for the kinds that resemble it, and for every critical alert.
    """

    def __init__(
        self,
        recipient: Recipient,
        sql: sqlite3.Connection,
        device_kinds: Collection[str],
        group_settings: Callable[[str], GroupSettings],
    ) -> None:
        self._recipient, self._group_settings = recipient, group_settings
        self._kinds = set(recipient.kinds)
        self._guesses: dict[str, list[str]] = {}  # for each unknown kind
        if not self._kinds <= ALERT_KINDS:
            known = _known_kinds(recipient, sql, group_settings).union(device_kinds)
            self._guesses = {kind: _resembling(kind, known) for kind in recipient.kinds if kind not in known}
            self._kinds.update(*self._guesses.values())

    @classmethod
    def of(cls, console: Console, recipient: Recipient) -> "Filter":
        return cls(recipient, console.database.sql, console.settings.device_kinds, console.group_settings)

    def passes(self, alert: Alert) -> bool:
        recipient, rank = self._recipient, SEVERITIES.index(alert.severity)
        if not recipient.covers(alert.group) or "alerts" not in recipient.send:
            return False
        if is_group_fault(alert):
            fault = GROUP_FAULTS[alert.kind]
            if fault.blinds or fault.unhealthy:  # it may cost alerts of any kind and severity
                return True
            rank = max(rank, SEVERITIES.index("warning"))
        if self._guesses and alert.severity == "critical":
            return True
        return (not self._kinds or alert.kind in self._kinds) and rank >= SEVERITIES.index(recipient.min_severity)

    def wants_route(self, group: str, route: str, groups: Collection[str]) -> bool:
        """A misspelt route must leave no crew untold, so it stands for all of them."""
        wanted = self._recipient.routes
        return self._recipient.covers(group) and (not wanted or route in wanted or bool(self._unknown_routes(groups)))

    def _unknown_routes(self, groups: Collection[str]) -> list[str]:
        known = {
            route for name in groups if self._recipient.covers(name) for route in self._group_settings(name).routes
        }
        return [route for route in self._recipient.routes if route not in known]

    def unknown_groups(self, groups: Collection[str]) -> list[str]:
        return [name for name in self._recipient.groups if name != ALL_GROUPS and name not in groups]

    def may_mean(self, group: str, groups: Collection[str]) -> bool:
        """Only a hint for people. No alert follows a guess, since a group's data is not for every recipient."""
        return any(_resembling(name, frozenset([group])) for name in self.unknown_groups(groups))

    def mistakes(self, groups: Collection[str]) -> list[str]:
        """In words, with the remedy. `groups` are those that the console knows; their names are not given away."""
        return [
            *(
                f"No group named {name!r} has reported, so no alert about it can be sent. Check `groups`."
                for name in self.unknown_groups(groups)
            ),
            *(
                f"No alert of the kind {kind!r} is known, so {''.join(f'{guess} and ' for guess in guesses)}all "
                "critical alerts are sent too. Check `kinds`, or list a device's own kind in console.device_kinds."
                for kind, guesses in self._guesses.items()
            ),
            *(
                f"No route is named {route!r}, so the plans of all routes are sent. Check `routes`."
                for route in self._unknown_routes(groups)
            ),
        ]


def _known_kinds(
    recipient: Recipient, sql: sqlite3.Connection, group_settings: Callable[[str], GroupSettings]
) -> frozenset[str]:
    seen = (kind for group, kind in sql.execute("SELECT grp, kind FROM kinds") if recipient.covers(group))
    groups = {*recipient.groups, *(name for (name,) in sql.execute("SELECT name FROM groups"))}
    rules = (group_settings(name).driving.rules for name in groups if recipient.covers(name))
    return ALERT_KINDS.union(seen, *rules)


@lru_cache(256)
def _resembling(name: str, known: frozenset[str]) -> list[str]:
    by_lower_case = {each.lower(): each for each in known}
    matches = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.8)
    matches = matches or get_close_matches(name.lower(), by_lower_case, n=3, cutoff=0.5)
    return [by_lower_case[match] for match in matches]
