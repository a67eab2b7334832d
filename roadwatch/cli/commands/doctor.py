"""`roadwatch doctor`."""

from typer import Exit, Typer

from roadwatch.cli.options import Brokers, Config, Data, Influx, Models, read_settings

app = Typer()


@app.command()
def doctor(
    data: Data = None, broker: Brokers = None, influx: Influx = None, models: Models = None, config: Config = None
) -> None:
    """Check the broker, worker, console, database, certificates, clock, models and recipients, and say what to fix."""
    from roadwatch.app.doctor import Doctor
    from roadwatch.settings import DEFAULT_FILE

    settings = read_settings(config, data, models, broker, influx)
    healthy = True
    for subject, text, remedy in Doctor(settings, config or DEFAULT_FILE).examine():
        print(f"{'FIX' if remedy else 'ok':<4} {subject:<13} {text}", flush=True)
        if remedy:
            healthy = False
            print(f"{'':19}{remedy}", flush=True)
    raise Exit(0 if healthy else 1)
