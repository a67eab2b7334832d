"""What every alert and status needs: the group, its settings, its network, and its stations' names and places."""

import math
from dataclasses import dataclass, field

import numpy as np

from roadwatch.models.pavement.network import Network
from roadwatch.models.settings import GroupSettings
from roadwatch.models.state import State
from roadwatch.telemetry.readings import Floats

Location = tuple[float, float]  # latitude and longitude


class Relived(State):
    """The steps that are taken again since the clock went back."""

    start: float = math.inf
    end: float = -math.inf
    count: int = 0

    def note(self, start: float, end: float) -> None:
        self.start, self.end, self.count = min(self.start, start), max(self.end, end), self.count + 1

    def alert_start(self, time: float) -> float:
        """An alert's id follows from its start, and the first time round may have used that id already."""
        return time + self.count / 1000 if self.start <= time <= self.end else time


@dataclass
class Context:
    group: str
    settings: GroupSettings
    network: Network
    relived: Relived = field(default_factory=Relived)

    def is_station(self, id: str) -> bool:
        """A station takes over the id of a place, as when one has been built there."""
        return id in self.network.listed or id in self.network.slots.of_station

    def name(self, station: str) -> str:
        if station in self.network.listed:
            return self.network.listed[station].name
        place = self.settings.pavement.places.get(station)
        return (place and place.name) or station

    def place(self, station: str) -> Location | tuple[None, None]:
        """The coordinates that the station reports, or else those of the station list. Or a place's."""
        network = self.network
        if station in network.reported_places:
            return network.reported_places[station]
        if station in network.listed:
            return network.listed[station][1:]
        place = None if self.is_station(station) else self.settings.pavement.places.get(station)
        return (place.lat, place.lon) if place else (None, None)

    def locations(self) -> dict[str, Location]:
        """Of every station that has one, and of every place. Another thread may ask."""
        places = {id: (place.lat, place.lon) for id, place in self.settings.pavement.places.items()}
        return places | {id: station[1:] for id, station in self.network.listed.items()} | self.network.reported_places

    def heard(self) -> Floats:
        """For each slot, the time of its station's newest reading."""
        return self.network.slots.over_station(np.maximum, self.network.state.heard)
