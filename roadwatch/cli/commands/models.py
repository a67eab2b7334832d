"""`roadwatch models`."""

from typing import Annotated, Literal

from typer import Argument, Typer

from roadwatch.cli.options import AnyGroup, Config, Data, Models, read_settings

app = Typer(name="models", help="See the model bundles, or go back to an earlier one.", no_args_is_help=True)


@app.command("list")
def list_bundles(models: Models = None, data: Data = None, config: Config = None) -> None:
    """List the live bundles and those before them."""
    from roadwatch.store.bundles import Bundles

    store = Bundles(read_settings(config, data, models).models_folder)
    lines = [
        f"{kind:<9} {group or '(all groups)':<20} {bundle_id}{'' if age else '  live'}"
        for kind, group in store.pointers()
        for age, bundle_id in enumerate(reversed(store.history(kind, group)))
    ]
    print("\n".join(lines) or f"{store.root} has no live bundles. Stations use the starter model.")


@app.command()
def rollback(
    kind: Annotated[Literal["pavement", "drivers"], Argument()],
    group: AnyGroup = None,
    models: Models = None,
    data: Data = None,
    config: Config = None,
) -> None:
    """Make the bundle before the live one live. A running worker follows within seconds."""
    from roadwatch.broker.topics import checked_id
    from roadwatch.store.bundles import Bundles

    store = Bundles(read_settings(config, data, models).models_folder)
    live = store.roll_back(kind, group and checked_id(group, "group"))
    print(f"Live now: {live or ('the starter model' if kind == 'pavement' else 'no trees')}")
