"""For other programs that watch this one: `/healthz` and Prometheus's `/metrics`."""

from collections import Counter
from collections.abc import Iterator

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from roadwatch.console.settings import ALL_GROUPS
from roadwatch.console.views import health, roads
from roadwatch.console.views.alerts import count_waiting
from roadwatch.console.web.access import Viewer, Visitor, console_of

router = APIRouter()


@router.get("/healthz", operation_id="get_health")
def get_health(request: Request) -> JSONResponse:
    """200 while readings are analysed and stored and alerts reach the console, and otherwise 503.

    It needs no token."""
    problems = console_of(request).problems()
    return JSONResponse({"ok": not problems, "problems": problems}, 503 if problems else 200)


class _Metrics(Collector):
    def __init__(self, visitor: Visitor) -> None:
        self._visitor = visitor

    def collect(self) -> Iterator[Metric]:
        console = self._visitor.console
        connected = console.connected.is_set()
        yield GaugeMetricFamily("roadwatch_console_connected", "1 while it takes events from the broker.", connected)
        yield from self._of_groups()
        if ALL_GROUPS in self._visitor.account.groups:  # a worker's counts mix its groups
            yield from self._of_workers()

    def _of_groups(self) -> list[GaugeMetricFamily]:
        def gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"roadwatch_{name}", meaning, labels=["group", *labels])

        console = self._visitor.console
        silence = gauge("worker_silence_seconds", "Since the group's worker was last heard.")
        waiting = gauge("alerts_waiting", "Alerts that nobody has handled.", "severity")
        stations = gauge("stations", "Stations by outlook.", "outlook")
        devices = gauge("devices", "Devices by the state of their contact.", "contact")
        backlog = gauge("backlog_readings", "Readings that wait in devices' outboxes.")
        quarantined = gauge("quarantined", "Quarantined messages on record.")
        messages = gauge("notifications", "Messages on record.", "recipient", "state")
        for group in self._visitor.groups:
            silence.add_metric([group.name], group.silent_s)
            count, critical = count_waiting(console, group)
            waiting.add_metric([group.name, "warning"], count - critical)
            waiting.add_metric([group.name, "critical"], critical)
            for outlook, count in roads.roads(console, group).counts.items() if group.has_stations else ():
                stations.add_metric([group.name, outlook], count)
            views = health.devices(console, group)
            for contact, count in Counter(view.contact for view in views).items():
                devices.add_metric([group.name, contact], count)
            backlog.add_metric([group.name], sum(view.status.backlog for view in views))
            quarantined.add_metric([group.name], sum(entry.count for entry in health.quarantine(console, group)))
            for delivery in health.deliveries(console, group):
                for state in ("sent", "waiting", "failed"):
                    messages.add_metric([group.name, delivery.recipient, state], getattr(delivery, state))
        return [silence, waiting, stations, devices, backlog, quarantined, messages]

    def _of_workers(self) -> Iterator[Metric]:
        workers = dict(self._visitor.console.worker_counters)
        for name in sorted({name for counters in workers.values() for name in counters}):
            family_type = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = family_type(f"roadwatch_worker_{name}", "As the worker reports it.", labels=["worker"])
            for worker, counters in workers.items():
                if name in counters:
                    family.add_metric([worker], counters[name])
            yield family


@router.get("/metrics", operation_id="get_metrics", response_class=PlainTextResponse)
def get_metrics(visitor: Viewer) -> Response:
    """Prometheus metrics of the groups that you may see."""
    return Response(generate_latest(_Metrics(visitor)), media_type=CONTENT_TYPE_LATEST)
