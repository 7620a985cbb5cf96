"""The commands for accounts, and for backups."""

import getpass
import sys
from pathlib import Path
from typing import Annotated

import pandas as pd
from typer import Argument, Option, Typer

from dlprio_core.cli.options import (
    AsJson,
    Device,
    Project,
    option,
)
from dlprio_core.cli.output import print_table, say
from dlprio_core.core import settings
from dlprio_core.core.errors import DlprioError
from dlprio_core.exchange import backup as backups
from dlprio_core.exchange import restoring
from dlprio_core.models.loading import spec
from dlprio_core.models.loading.trust import grant
from dlprio_core.review.storage import unfinished
from dlprio_core.review.storage.store import FILE_NAME, Store
from dlprio_core.session import Session
from dlprio_core.team import withdrawal
from dlprio_core.team.accounts import Accounts, Role, own_name

app = Typer()
user = Typer(help="Manage who may sign in. Passwords are asked for, or read from stdin.")
app.add_typer(user, name="user")
Name = Annotated[str, Argument(metavar="NAME", help="the person's name")]


def _accounts(project: Path) -> Accounts:
    return Accounts(Session(project).store)


def _password() -> str:
    """Read a password, never from a flag, which other users of the machine could see."""
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n")
    try:
        first, second = getpass.getpass("Password: "), getpass.getpass("Again: ")
    except EOFError:
        raise DlprioError("No password was given.") from None
    if first != second:
        raise DlprioError("The two passwords differ.")
    return first


@user.command()
def add(
    project: Project,
    name: Name,
    role: Annotated[Role | None, Option(help="default: engineer first, then annotator")] = None,
    device: Device = None,
) -> None:
    """Make an account."""
    accounts = _accounts(project)
    first = not accounts.exist()
    account = accounts.add(name, _password(), role)
    consequence = " Everyone must now sign in." if first else ""
    say(f"Added {account.name} as an {account.role}.{consequence}")


@user.command("list")
def list_accounts(project: Project, as_json: AsJson = False, device: Device = None) -> None:
    """Print the accounts."""
    rows = [(account.name, account.role) for account in _accounts(project).all()]
    print_table(pd.DataFrame(rows, columns=["name", "role"]), as_json)


@user.command()
def password(project: Project, name: Name, device: Device = None) -> None:
    """Set a new password."""
    accounts = _accounts(project)
    name = accounts.named(name).name
    accounts.set_password(name, _password())
    say(f"{name} has a new password, and is signed out everywhere.")


@user.command()
def role(
    project: Project,
    name: Name,
    role: Annotated[Role, Argument(metavar="ROLE", help="annotators only review")],
    device: Device = None,
) -> None:
    """Change what a person may do."""
    _accounts(project).set_role(name, role)
    say(f"{name} is an {role}.")


@user.command()
def sign_out(project: Project, name: Name, device: Device = None) -> None:
    """End a person's sign-ins."""
    _accounts(project).sign_out_everywhere(name)
    say(f"{name} is signed out everywhere.")


@user.command()
def remove(project: Project, name: Name, device: Device = None) -> None:
    """Remove an account, and keep its verdicts."""
    accounts = _accounts(project)
    accounts.remove(name)
    last = "" if accounts.exist() else " No account is left, so the app answers only on 127.0.0.1."
    say(f"Removed {name}. Their verdicts still count.{last}")


@user.command()
def withdraw(
    project: Project,
    name: Name,
    undo: Annotated[bool, Option("--undo", help="let them count again")] = False,
    device: Device = None,
) -> None:
    """Stop a person's verdicts from counting."""
    store = Session(project).store
    change = withdrawal.reinstate if undo else withdrawal.withdraw
    change(store, name, own_name())
    say(f"The verdicts of {name} {'count again' if undo else 'are withdrawn'}.")


@app.command()
def backup(
    project: Project,
    out: Annotated[Path | None, option("PATH", "a new .zip, or a folder; default: here")] = None,
    device: Device = None,
) -> None:
    """Save verdicts and settings as a zip, also while serving."""
    folder = project.expanduser().resolve()
    unfinished.check(folder)
    if not (folder / FILE_NAME).exists():  # with verdicts, settings that do not load are no bar
        settings.load(folder)
    out = out.expanduser() if out else Path.cwd()
    written, held = backups.back_up(Store(folder), out)
    say("\n".join([f"Wrote {written}.", *backups.summary(folder, held)]))


@app.command()
def restore(
    project: Project,
    file: Annotated[Path, Argument(metavar="FILE", help="the backup", readable=False)],
    force: Annotated[bool, Option("--force", help="move a present project's files aside")] = False,
    trust: Annotated[bool, Option("--trust", help="let the backup's code run")] = False,
    device: Device = None,
) -> None:
    """Make a project from a backup."""
    folder, file = project.expanduser(), file.expanduser()
    for aside in restoring.restore(file, folder, force, trust):
        say(f"The files that were there are in {aside}.")
    if waiting := spec.awaiting_trust(settings.load(folder), folder.resolve()):
        say(
            f"Restored {folder}. Its verdicts can be exported now, but this code will not run "
            f"until you trust it: {', '.join(waiting)}. If you trust whoever made the backup, "
            f"next: dlprio trust {folder}"
        )
    else:
        say(f"Restored {folder}. Next: dlprio scan {folder}")


@app.command()
def trust(project: Project, device: Device = None) -> None:
    """Let the code that came with a restored backup run."""
    folder = project.expanduser().resolve()
    unfinished.check(folder)
    waiting = spec.awaiting_trust(settings.load(folder), folder)
    grant(folder)
    say(f"Trusted {', '.join(waiting)}." if waiting else "The settings name no untrusted code.")
