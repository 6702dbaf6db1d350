"""`fracas user`: logins and tokens. Changes reach a running service within a second."""

from getpass import getpass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from fracas.access.roles import Role
from fracas.commands.options import ConfigOption, DataOption
from fracas.errors import ConfigError

if TYPE_CHECKING:
    from fracas.access.accounts import Account, Accounts

user = Typer(help="Logins for the console, and tokens for the API.", no_args_is_help=True)

Name = Annotated[str, Argument(help="A person's name, or what a token is for.")]
Ask = Annotated[bool, Option("--ask", help="Type a password instead of being given one.")]


@user.command()
def add(
    name: Name,
    role: Annotated[Role, Option(help="A viewer can only look.")] = Role.GUARD,
    ask: Ask = False,
    config: ConfigOption = None,
    data: DataOption = None,
) -> None:
    """Add a login, and print its password."""
    _set_password(_without(name, config, data), name, role, ask)


@user.command()
def token(
    name: Name,
    role: Annotated[Role, Option(help="A viewer can read metrics.")] = Role.VIEWER,
    config: ConfigOption = None,
    data: DataOption = None,
) -> None:
    """Make a token for a program, and print it."""
    print(_without(name, config, data).put(name, role, is_token=True))


@user.command()
def reset(
    name: Name, ask: Ask = False, config: ConfigOption = None, data: DataOption = None
) -> None:
    """Give a login a new password, and end its sessions."""
    account = _existing(accounts := _accounts(config, data), name)
    if account.is_token:
        print(accounts.put(account.name, account.role, is_token=True))
    else:
        _set_password(accounts, account.name, account.role, ask)


@user.command()
def remove(name: Name, config: ConfigOption = None, data: DataOption = None) -> None:
    """Remove a login or a token."""
    account = _existing(accounts := _accounts(config, data), name)
    accounts.remove(account.name)
    print(f"Removed {account.name}.")


@user.command("list")
def show(config: ConfigOption = None, data: DataOption = None) -> None:
    """List the logins and tokens."""
    for account in _accounts(config, data).all().values():
        print(f"{account.role.value:7}{'token' if account.is_token else 'login':6}{account.name}")


def _accounts(config: Path | None, data: Path | None) -> "Accounts":
    from fracas.access.accounts import Accounts
    from fracas.config.loading import data_folder_of

    return Accounts(data or data_folder_of(config))


def _without(name: str, config: Path | None, data: Path | None) -> "Accounts":
    if (accounts := _accounts(config, data)).named(name):
        raise ConfigError(f"{name} already exists. Use `fracas user reset` or `remove`.")
    return accounts


def _existing(accounts: "Accounts", name: str) -> "Account":
    if account := accounts.named(name):
        return account
    raise ConfigError(f"There is no {name!r}. Check `fracas user list`, and --data or --config.")


def _set_password(accounts: "Accounts", name: str, role: Role, ask: bool) -> None:
    typed = getpass("Password: ") if ask else None
    if ask and (not typed or typed != getpass("Again: ")):
        raise ConfigError("The passwords were empty or differed. Nothing was changed.")
    password = accounts.put(name, role, password=typed)
    print(f"{name} can log in" + ("." if ask else f" with: {password}"))
