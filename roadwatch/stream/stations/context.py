"""What every alert and status needs: the group, its settings, its network, and how to show them to people."""

import math
from dataclasses import dataclass

from roadwatch.models.pavement.network import Network
from roadwatch.models.settings import GroupSettings


@dataclass(frozen=True)
class Context:
    group: str
    settings: GroupSettings
    network: Network

    def name(self, station: str) -> str:
        return self.network.listed[station].name if station in self.network.listed else station

    def place(self, station: str) -> tuple[float, float] | tuple[None, None]:
        """The coordinates that the station reports, or else those of the station list."""
        network = self.network
        if (slot := network.slots.get(station, network.size)) < network.size:
            lat, lon = float(network.last("lat")[slot]), float(network.last("lon")[slot])
            if not math.isnan(lat + lon):
                return lat, lon
        return network.listed[station][1:] if station in network.listed else (None, None)
