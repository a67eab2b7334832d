"""`roadwatch user` and `roadwatch token`: who may use the console."""

import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from roadwatch.cli.options import Config, Data, read_settings

if TYPE_CHECKING:
    from roadwatch.console.accounts import AccountKind, Accounts

app = typer.Typer()
users = typer.Typer(help="Manage the console's users.", no_args_is_help=True)
tokens = typer.Typer(help="Manage tokens for the API and /metrics.", no_args_is_help=True)
app.add_typer(users, name="user")
app.add_typer(tokens, name="token")

Name = Annotated[str, typer.Argument(metavar="NAME")]
Role = Literal["viewer", "operator"]
_ROLE = typer.Option("--role", help="A viewer reads. An operator also acknowledges, dismisses and marks routes.")
_GROUPS = typer.Option("--group", help="A group that they may see; repeat it, or give '*' for all.")
NewRole = Annotated[Role, _ROLE]
Groups = Annotated[list[str], _GROUPS]


def _accounts(config: Config, data: Data) -> "Accounts":
    from roadwatch.console.accounts import Accounts
    from roadwatch.console.database import Database

    return Accounts(Database(read_settings(config, data).data))


def _new_password() -> str:
    """Ask for a password. It is never an argument, which other users of the machine could read."""
    if sys.stdin.isatty():
        return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True))
    return sys.stdin.readline().rstrip("\r\n")


def _list(kind: "AccountKind", config: Config, data: Data) -> None:
    for account in _accounts(config, data).all(kind):
        print(f"{account.name}\t{account.role}\t{','.join(account.groups)}")


def _remove(kind: "AccountKind", name: str, config: Config, data: Data) -> None:
    _accounts(config, data).remove(name, kind)
    print(f"Removed {name}.")


@users.command("add")
def add_user(name: Name, groups: Groups, role: NewRole = "viewer", config: Config = None, data: Data = None) -> None:
    """Add a user. The password is asked for, or read from standard input."""
    from roadwatch.console.accounts import Account

    _accounts(config, data).add(Account(name, "user", role, groups), _new_password())
    print(f"Added {name}.")


@users.command("change")
def change_user(
    name: Name,
    groups: Annotated[list[str] | None, _GROUPS] = None,
    role: Annotated[Role | None, _ROLE] = None,
    config: Config = None,
    data: Data = None,
) -> None:
    """Replace a user's role or groups, with effect at once."""
    _accounts(config, data).change(name, role, groups)
    print(f"Changed {name}.")


@users.command("password")
def set_password(name: Name, config: Config = None, data: Data = None) -> None:
    """Set a user's password, and sign them out everywhere."""
    accounts = _accounts(config, data)
    accounts.set_password(accounts.get(name, "user").name, _new_password())
    print(f"Set the password of {name}.")


@users.command("link")
def print_link(name: Name, config: Config = None, data: Data = None) -> None:
    """Print a link that signs a user in, valid for an hour. Handy for a wall screen with no keyboard."""
    print(_accounts(config, data).sign_in_link(name, read_settings(config).console.url))


@users.command("list")
def list_users(config: Config = None, data: Data = None) -> None:
    """List the users, with their roles and groups."""
    _list("user", config, data)


@users.command("remove")
def remove_user(name: Name, config: Config = None, data: Data = None) -> None:
    """Remove a user. The record of what they did stays."""
    _remove("user", name, config, data)


@tokens.command("add")
def add_token(name: Name, groups: Groups, role: NewRole = "viewer", config: Config = None, data: Data = None) -> None:
    """Make a token and print it. It cannot be shown again."""
    print(_accounts(config, data).add_token(name, role, groups))


@tokens.command("list")
def list_tokens(config: Config = None, data: Data = None) -> None:
    """List the tokens' names, roles and groups."""
    _list("token", config, data)


@tokens.command("remove")
def remove_token(name: Name, config: Config = None, data: Data = None) -> None:
    """Revoke a token."""
    _remove("token", name, config, data)
