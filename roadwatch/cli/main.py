"""The `roadwatch` command."""

import logging
import os
import sys
from importlib import import_module
from pkgutil import iter_modules

import typer

from roadwatch.cli import commands
from roadwatch.telemetry.errors import InputError, RoadwatchError


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Icing forecasts and driving alerts from streaming telemetry.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for module in iter_modules(commands.__path__):
        app.add_typer(import_module(f"{commands.__name__}.{module.name}").app)
    return app


def main() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("roadwatch").setLevel(logging.INFO)
    try:
        build_app()(prog_name="roadwatch")
    except BrokenPipeError:
        # `roadwatch export | head` is fine; without this Python complains again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (RoadwatchError, OSError) as error:
        print(f"roadwatch: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError | FileNotFoundError | IsADirectoryError) else 1)
