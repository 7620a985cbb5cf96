"""The commands for accounts, and for backups."""

import getpass
import sys
from argparse import Namespace
from pathlib import Path

import pandas as pd

from dlprio_core import settings
from dlprio_core.cli.output import print_table, say
from dlprio_core.errors import DlprioError
from dlprio_core.exchange import backup as backups
from dlprio_core.exchange import backup_contents, restoring
from dlprio_core.models import spec
from dlprio_core.models.trust import grant
from dlprio_core.review import unfinished
from dlprio_core.review.store import FILE_NAME, Store
from dlprio_core.session import Session
from dlprio_core.team import withdrawal
from dlprio_core.team.accounts import Accounts, own_name


def _accounts(arguments: Namespace) -> Accounts:
    return Accounts(Session(arguments.project).store)


def _password() -> str:
    """Never from a flag, which other users of the machine could read."""
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n")
    try:
        first, second = getpass.getpass("Password: "), getpass.getpass("Again: ")
    except EOFError:
        raise DlprioError("No password was given.") from None
    if first != second:
        raise DlprioError("The two passwords differ.")
    return first


def add(arguments: Namespace) -> None:
    accounts = _accounts(arguments)
    first = not accounts.exist()
    account = accounts.add(arguments.name, _password(), arguments.role)
    say(f"Added {account.name} as an {account.role}." + " Everyone must now sign in." * first)


def listing(arguments: Namespace) -> None:
    rows = [(account.name, account.role) for account in _accounts(arguments).all()]
    print_table(pd.DataFrame(rows, columns=["name", "role"]), arguments.json)


def password(arguments: Namespace) -> None:
    accounts = _accounts(arguments)
    name = accounts.named(arguments.name).name
    accounts.set_password(name, _password())
    say(f"{name} has a new password, and is signed out everywhere.")


def role(arguments: Namespace) -> None:
    _accounts(arguments).set_role(arguments.name, arguments.role)
    say(f"{arguments.name} is an {arguments.role}.")


def sign_out(arguments: Namespace) -> None:
    _accounts(arguments).sign_out_everywhere(arguments.name)
    say(f"{arguments.name} is signed out everywhere.")


def remove(arguments: Namespace) -> None:
    accounts = _accounts(arguments)
    accounts.remove(arguments.name)
    last = " No account is left, so the app answers only on 127.0.0.1." * (not accounts.exist())
    say(f"Removed {arguments.name}. Their verdicts still count.{last}")


def withdraw(arguments: Namespace) -> None:
    store = Session(arguments.project).store
    change = withdrawal.reinstate if arguments.undo else withdrawal.withdraw
    change(store, arguments.name, own_name())
    say(f"The verdicts of {arguments.name} {'count again' if arguments.undo else 'are withdrawn'}.")


def backup(arguments: Namespace) -> None:
    folder = arguments.project.expanduser().resolve()
    unfinished.check(folder)
    if not (folder / FILE_NAME).exists():  # with verdicts, settings that do not load are no bar
        settings.load(folder)
    out = arguments.out.expanduser() if arguments.out else Path.cwd()
    written, held = backups.back_up(Store(folder), out)
    say("\n".join([f"Wrote {written}.", *backup_contents.summary(folder, held)]))


def restore(arguments: Namespace) -> None:
    folder, file = arguments.project.expanduser(), arguments.file.expanduser()
    for aside in restoring.restore(file, folder, arguments.force, arguments.trust):
        say(f"The files that were there are in {aside}.")
    if waiting := spec.awaiting_trust(settings.load(folder), folder.resolve()):
        say(
            f"Restored {folder}. Its verdicts can be exported now, but this code will not run "
            f"until you trust it: {', '.join(waiting)}. If you trust whoever made the backup, "
            f"next: dlprio trust {folder}"
        )
    else:
        say(f"Restored {folder}. Next: dlprio scan {folder}")


def trust(arguments: Namespace) -> None:
    folder = arguments.project.expanduser().resolve()
    unfinished.check(folder)
    waiting = spec.awaiting_trust(settings.load(folder), folder)
    grant(folder)
    say(f"Trusted {', '.join(waiting)}." if waiting else "The settings name no untrusted code.")
