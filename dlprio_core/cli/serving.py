"""The commands that start the app."""

import os
import shlex
import socket
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from typer import Exit, Option, Typer

from dlprio_core import demo as demo_project
from dlprio_core.cli.options import (
    Device,
    Project,
    option,
    whole,
)
from dlprio_core.cli.output import say
from dlprio_core.core.errors import DlprioError
from dlprio_core.demo import other_tasks
from dlprio_core.session import Session
from dlprio_core.team.accounts import Accounts

app = Typer()
LOOPBACK = "127.0.0.1"
Port = Annotated[int | None, whole("default: the first free one from 8501", 1, 65535)]
NoBrowser = Annotated[bool, Option("--no-browser", help="do not open a browser")]


def app_file() -> Path:
    """Return the app's script: inside the package in a wheel, at the top of a checkout."""
    package = Path(__file__).parents[1]
    installed = package / "_app" / "app.py"
    return installed if installed.exists() else package.parent / "app.py"


def _is_free(host: str, port: int) -> bool:
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        if os.name == "posix":  # as the server does, so that a port just left counts as free
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((host, port))
        except OSError:
            return False
    return True


def _check_host(session: Session, host: str) -> None:
    if host != LOOPBACK and not Accounts(session.store).exist():
        raise DlprioError(
            f"On {host} others could reach the app, and this project has no accounts. Make one "
            f"first: dlprio user add {shlex.quote(str(session.folder))} NAME"
        )
    if not _is_free(host, 0):
        raise DlprioError(f"{host} is not an address of this machine. Try --host 0.0.0.0.")


def _launch(
    session: Session, host: str, port: int | None, no_browser: bool, roots: Sequence[Path] = ()
) -> None:
    _check_host(session, host)
    ports = [port] if port else range(8501, 8601)
    port = next((port for port in ports if _is_free(host, port)), None)
    if port is None:
        raise DlprioError(
            f"Port {ports[0]} is in use, or not yours to open. Choose another --port."
        )
    reached = LOOPBACK if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    if host != LOOPBACK:
        say(f"Serving on {host} without TLS. docs/teams.md shows how to put a proxy in front.")
    # As flags, these outrank whatever a user's own Streamlit settings say.
    options = {
        "server.address": host,
        "server.port": port,
        "server.headless": no_browser,
        "server.baseUrlPath": "",
        "browser.serverAddress": reached,
        "browser.gatherUsageStats": False,
        "logger.hideWelcomeMessage": True,
    }
    flags = [f"--{name}={value}" for name, value in options.items()]
    os.environ["DLPRIO_PROJECT"] = str(session.folder)
    os.environ["DLPRIO_ROOTS"] = os.pathsep.join(map(str, roots))
    os.environ["DLPRIO_DEVICE"] = session.device or ""
    _become([sys.executable, "-P", "-m", "streamlit", "run", str(app_file()), *flags])


def _become(command: list[str]) -> None:
    """Let the server take over this process, so that whoever stops the command stops the server.

    On Windows, `execv` would return to the prompt at once, and split any path at its spaces.
    """
    if sys.platform == "win32":
        raise Exit(subprocess.call(command))
    os.execv(command[0], command)


@app.command()
def serve(
    project: Project,
    host: Annotated[str, option("H", "any other, such as 0.0.0.0, needs an account")] = LOOPBACK,
    root: Annotated[
        list[Path] | None,
        option("DIR", "another folder in which engineers may name paths; repeat it"),
    ] = None,
    port: Port = None,
    no_browser: NoBrowser = False,
    device: Device = None,
) -> None:
    """Open the app on a project."""
    roots = [folder.expanduser().resolve() for folder in root or []]
    for folder in roots:
        if not folder.is_dir():
            raise DlprioError(f"--root {folder} is not a folder.")
    host = LOOPBACK if host == "localhost" else host.strip("[]") or "0.0.0.0"
    _launch(Session(project, device=device, passive=True), host, port, no_browser, roots)


@app.command()
def demo(
    dir: Annotated[Path | None, option("PROJECT", "default: ~/.dlprio/demo")] = None,
    task: Annotated[
        Literal["classification", "detection", "multilabel", "spans", "regression"],
        Option(help="which kind of label to show"),
    ] = "classification",
    port: Port = None,
    no_browser: NoBrowser = False,
    device: Device = None,
) -> None:
    """Open the app on a project that builds itself."""
    usual = demo_project.default_folder()
    if task in other_tasks.WRITERS:
        folder = (dir or usual.with_name(f"demo-{task}")).expanduser()
        other_tasks.prepare(folder, task)
    else:
        demo_project.prepare(folder := (dir or usual).expanduser())
    _launch(Session(folder, device=device, passive=True), LOOPBACK, port, no_browser)
