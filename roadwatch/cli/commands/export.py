from typing import Annotated, Literal

from typer import Argument, Option, Typer

from roadwatch.app.arguments import seconds
from roadwatch.cli.options import AnyGroup, Config, Data, Influx, Since, Until

app = Typer()


@app.command()
def export(
    what: Annotated[Literal["readings", "alerts", "forecasts", "trips"], Argument()],
    group: AnyGroup = None,
    device: Annotated[str | None, Option(help="One device.", show_default="all")] = None,
    since: Since = None,
    until: Until = None,
    data: Data = None,
    influx: Influx = None,
    config: Config = None,
) -> None:
    """Write stored series as CSV on standard output. Drivers appear as pseudonymous keys."""
    import sys
    from contextlib import closing, nullcontext

    from roadwatch.app import export as tabulate
    from roadwatch.progress import progress
    from roadwatch.settings import load_settings
    from roadwatch.store.series import open_existing_series
    from roadwatch.store.series.base import EARLIEST, LATEST

    settings = load_settings(config, data=data, store={"influx": influx})
    span = (device, seconds(since, EARLIEST), seconds(until, LATEST))
    with (
        closing(open_existing_series(settings.store, settings.data)) as series,
        nullcontext() if sys.stdout.isatty() else progress("Exporting", None),
    ):
        groups = [group] if group else series.groups()
        writer = tabulate.csv_writer(sys.stdout, tabulate.COLUMNS[what])
        for name in groups:
            if what == "readings":
                for chunk in series.readings(name, *span):
                    writer.writerows(tabulate.reading_rows(name, chunk))
            elif what == "forecasts":
                for forecast in series.forecasts(name, *span):
                    writer.writerows(tabulate.forecast_rows(forecast))
            else:
                records = series.alerts(name, *span) if what == "alerts" else series.trips(name, *span)
                writer.writerows(tabulate.record_row(record) for record in records)
