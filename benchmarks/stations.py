"""What the station monitor costs, on simulated networks: python -m benchmarks.stations"""

import resource
import time

from roadwatch.edge.simulator.network import Network
from roadwatch.edge.simulator.region import DUSK
from roadwatch.models.settings import ResolvedSettings
from roadwatch.store.packing import pack
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.stream.stations.monitor import StationMonitor
from roadwatch.telemetry.cleaning import clean

WARM_HOURS, HOURS = 26, 12


def main() -> None:
    print("stations  CPU an hour (ms)  a station-hour (ms)  snapshot (MB)  process (MB; target at 1,000: under 600)")
    for count in (1, 100, 1000):
        network = Network(count, start=DUSK - WARM_HOURS * 3600)
        monitor, spent = StationMonitor("roads", ResolvedSettings()), 0.0
        for hour in range(1 - WARM_HOURS, HOURS + 1):
            arrivals = Arrivals.on_time(clean(network.observe(DUSK + hour * 3600))[0])
            started = time.process_time()
            monitor.process(arrivals, Outputs())
            spent += (time.process_time() - started) * 1000 / HOURS * (hour > 0)
        snapshot, peak = len(pack(monitor.snapshot())) / 1e6, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{count:8}  {spent:16.0f}  {spent / count:19.2f}  {snapshot:13.1f}  {peak:12.0f}")


if __name__ == "__main__":
    main()
