"""`roadwatch train` and `roadwatch retrain`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option, Typer

from roadwatch.app.arguments import DEFAULT_GROUP, Inputs
from roadwatch.cli import options
from roadwatch.cli.signals import stop_on_signals

if TYPE_CHECKING:
    from roadwatch.app.retrain import Retrained
    from roadwatch.app.train import Promotion

app = Typer()


@app.command()
def train(
    kind: Annotated[Literal["pavement", "drivers"], Argument()],
    files: options.Files,
    until: options.Until = None,
    map: options.Map = None,
    stations: options.Stations = None,
    osm: options.Osm = None,
    models: options.Models = None,
    group: options.AnyGroup = None,
    device: options.Device = None,
    data: options.Data = None,
    config: options.Config = None,
) -> None:
    """Fit a model bundle on recordings, write its report, and make it live."""
    from roadwatch.app.train import train_and_promote

    inputs = Inputs(files, group or DEFAULT_GROUP, map, stations, device, until=until, osm=osm)
    _print_result(group, train_and_promote(options.read_settings(config, data, models), kind, inputs, group))


@app.command("retrain")
def retrain_models(
    group: Annotated[str | None, Option(help="Retrain this one now.", show_default="those that are due")] = None,
    watch: Annotated[bool, Option("--watch", help="Keep running, and retrain whenever a worker asks.")] = False,
    models: options.Models = None,
    data: options.Data = None,
    influx: options.Influx = None,
    config: options.Config = None,
) -> None:
    """Refit pavement models and drivers' trees on the stored series. New ones go live only if they are better."""
    from roadwatch.app.retrain import keep_retraining, retrain_due, retrain_group

    settings = options.read_settings(config, data, models, influx=influx)
    if group:
        _print_retrained(retrain_group(settings, group))
    if watch or not group:
        _print_retrained(keep_retraining(settings, stop_on_signals()) if watch else retrain_due(settings))


def _print_retrained(results: "Iterable[Retrained]") -> None:
    for training, promotion in results:
        print(f"Group {training.group}: {training.message}")
        if promotion:
            _print_result(training.group, promotion)


def _print_result(group: str | None, promotion: "Promotion") -> None:
    for score in promotion.bundle.scores:
        print(f"{score.name}: {score.value:.3g} ({score.baseline_name}: {score.baseline:.3g}; {score.cases:,} cases)")
    but = f" but {', '.join(promotion.groups_with_own)}, which have their own" if promotion.groups_with_own else ""
    print(f"Live for {f'group {group}' if group else f'all groups{but}'}: {promotion.folder}")
    if promotion.report:
        print(f"Report: {promotion.report}")
