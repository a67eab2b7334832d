"""One alert for each episode of speeding, when both a vehicle's agent and the worker have seen it.

The agent knows the fleet's limits. The worker knows the map's too, so its episode contains the agent's and says more.
Whichever alert comes first gives the id, and the worker's gives the content.
"""

from math import inf

from msgspec import Struct
from msgspec.structs import replace

from roadwatch.models.driving.kinds import is_map_speeding
from roadwatch.models.state import State
from roadwatch.telemetry.events import Alert, moment
from roadwatch.telemetry.units import DAY_S

SLACK_S = 3.0  # the agent sees faster samples than it sends
BACKLOG_S = 600.0  # of driving, by which an open episode may have outrun the clock
REMEMBERED = 64  # for each device; one batch of a backlog can hold many


class _Episode(Struct):
    id: str  # these four are as published
    start: float
    revision: int = -1
    is_critical: bool = False
    workers_id: str | None = None
    first: float = inf  # the span of all that is known of it
    last: float = -inf
    is_open: bool = True
    heard: float = 0.0  # the group's clock at its last revision

    def overlaps(self, alert: Alert, now: float) -> bool:
        last = self.last + (now - self.heard + BACKLOG_S if self.is_open else SLACK_S)
        return alert.start.timestamp() <= last and _known_end(alert) >= self.first - SLACK_S

    def take(self, alert: Alert, now: float) -> None:
        self.first, self.last = min(self.first, alert.start.timestamp()), max(self.last, _known_end(alert))
        self.revision, self.is_critical = max(self.revision, alert.revision), alert.severity == "critical"
        self.is_open, self.heard = alert.end is None, now


class SpeedingOnceState(State):
    episodes: dict[str, list[_Episode]] = {}  # by device


class SpeedingOnce:
    def __init__(self, has_map: bool) -> None:
        self._has_map = has_map
        self._episodes: dict[str, list[_Episode]] = {}

    def from_agent(self, alert: Alert, now: float) -> Alert | None:
        """None if the worker's alert stands for it."""
        if not (_is_detected_speeding(alert) and (self._has_map or alert.device in self._episodes)):
            return alert
        episodes = self._recent(alert.device, now)
        episode = next((episode for episode in episodes if episode.id == alert.id), None)
        if episode.workers_id if episode else any(e.workers_id and e.overlaps(alert, now) for e in episodes):
            return None
        (episode or self._add(alert)).take(alert, now)
        return alert

    def from_worker(self, alert: Alert, now: float, has_agent: bool) -> Alert | None:
        """None while the episode has broken only limits that the agent knows."""
        if not _is_detected_speeding(alert):
            return alert
        episodes = self._recent(alert.device, now)
        episode = next((episode for episode in episodes if episode.workers_id == alert.id), None)
        if episode is None:
            if not has_agent:
                return alert
            if not is_map_speeding(alert):
                return None
            agents = (episode for episode in episodes if not episode.workers_id and episode.overlaps(alert, now))
            episode = max(agents, key=lambda episode: episode.start, default=None) or self._add(alert)
            episode.workers_id = alert.id
        alert = _as_revision_of(episode, alert)
        episode.take(alert, now)
        return alert

    def forget(self, device: str) -> None:
        self._episodes.pop(device, None)

    def snapshot(self, now: float) -> SpeedingOnceState:
        recent = {device: [replace(episode) for episode in self._recent(device, now)] for device in self._episodes}
        self._episodes = {device: episodes for device, episodes in self._episodes.items() if recent[device]}
        return SpeedingOnceState({device: episodes for device, episodes in recent.items() if episodes})

    def restore(self, state: SpeedingOnceState) -> None:
        self._episodes = state.episodes

    def _recent(self, device: str, now: float) -> list[_Episode]:
        return [e for e in self._episodes.get(device, ()) if now - e.heard < DAY_S or (e.is_open and e.workers_id)]

    def _add(self, alert: Alert) -> _Episode:
        episodes = self._episodes.setdefault(alert.device, [])
        episodes.append(_Episode(alert.id, alert.start.timestamp()))
        del episodes[:-REMEMBERED]
        return episodes[-1]


def _is_detected_speeding(alert: Alert) -> bool:
    """A tracker's own alarm is no episode."""
    return alert.kind == "speeding" and alert.evidence.get("source") == "speed"


def _known_end(alert: Alert) -> float:
    lasted = alert.evidence.get("duration_s")
    return (alert.end or alert.start).timestamp() + (lasted if not alert.end and isinstance(lasted, float) else 0.0)


def _as_revision_of(episode: _Episode, alert: Alert) -> Alert:
    evidence, earlier_s = dict(alert.evidence), episode.start - alert.start.timestamp()
    if earlier_s:  # times in the evidence count from the start that was published
        evidence["trace"] = evidence["trace"] | {"t": [round(time - earlier_s, 2) for time in evidence["trace"]["t"]]}
        if "peak_after_s" in evidence:
            evidence["peak_after_s"] = round(evidence["peak_after_s"] - earlier_s, 2)
    return replace(
        alert,
        id=episode.id,
        start=moment(episode.start),
        end=alert.end and max(alert.end, moment(episode.start)),
        revision=episode.revision + 1,
        severity="critical" if episode.is_critical else alert.severity,
        evidence=evidence,
    )
