"""The `dlprio` command."""

import io
import logging
import os
import sys
from collections.abc import Sequence
from importlib.metadata import PackageNotFoundError, version
from typing import Annotated

from typer import Exit, Option, Typer, TyperException
from typer.main import get_command

from dlprio_core.cli import browsing, commands, learning, preparing, results, serving, team
from dlprio_core.cli.options import Device
from dlprio_core.cli.output import CheckFailed, say
from dlprio_core.core.errors import DlprioError, explain
from dlprio_core.core.plugins import ListSlot

FEATURE_COMMANDS = ListSlot[Typer]("commands", "COMMANDS")


def _print_version(wanted: bool) -> None:
    if wanted and not _completing():
        try:
            print(f"dlprio {version('dlprio')}")
        except PackageNotFoundError:
            print("dlprio (not installed)")
        raise Exit


def dlprio(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="print the version")
    ] = False,
    device: Device = None,
) -> None:
    """Find what a model gets wrong, and what its labels get wrong."""


def application() -> Typer:
    """Put the commands together. A feature's may import this package, so that cannot be sooner."""
    how = {"help_option_names": ["-h", "--help"]}
    app = Typer(callback=dlprio, rich_markup_mode=None, context_settings=how)
    own = serving.app, preparing.app, commands.app, browsing.app, results.app, learning.app
    for group in (*own, *FEATURE_COMMANDS.parts(), team.app):
        app.add_typer(group)
    return app


def _completing() -> bool:
    return bool(os.environ.get("_DLPRIO_COMPLETE"))


def _run(words: list[str]) -> None:
    """Run a command, without Typer's own handling of errors, Ctrl-C and closed pipes."""
    command = get_command(application())
    if _completing():
        command.main(words, "dlprio")  # prints the candidates for the shell, and exits
    try:
        with command.make_context("dlprio", words) as context:
            command.invoke(context)
    except TyperException as error:
        message = " ".join(error.format_message().split())
        stop = "" if message.endswith((".", "?")) else "."
        path = getattr(getattr(error, "ctx", None), "command_path", "dlprio")
        raise DlprioError(f"{message}{stop} See `{path} --help`.") from None


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # whatever the locale, a table holds any name
    log, handler = logging.getLogger("dlprio"), logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("warning: %(message)s"))
    log.addHandler(handler)
    try:
        _run(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except Exit as stop:  # after --help or --version
        return stop.exit_code
    except BrokenPipeError:  # `dlprio rank ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except CheckFailed as failure:
        say(f"dlprio: {failure}")
        return 1
    except (DlprioError, OSError) as error:
        say(f"dlprio: {explain(error)}")
        return 2
    except KeyboardInterrupt:
        say("dlprio: stopped. The next run carries on from here.")
        return 130
    finally:
        log.removeHandler(handler)
    return 0
