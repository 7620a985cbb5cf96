"""The commands that start the app."""

import os
import shlex
import socket
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from dlprio_core import demo as demo_project
from dlprio_core.cli.output import say
from dlprio_core.errors import DlprioError
from dlprio_core.session import Session
from dlprio_core.team.accounts import Accounts

LOOPBACK = "127.0.0.1"


def app_file() -> Path:
    """A wheel carries the app inside the package; a checkout has it at the top."""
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
    folder: Path, arguments: Namespace, host: str = LOOPBACK, roots: Sequence[Path] = ()
) -> None:
    session = Session(folder, device=arguments.device, passive=True)
    _check_host(session, host)
    ports = [arguments.port] if arguments.port else range(8501, 8601)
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
        "server.headless": arguments.no_browser,
        "server.baseUrlPath": "",
        "browser.serverAddress": reached,
        "browser.gatherUsageStats": False,
        "logger.hideWelcomeMessage": True,
    }
    flags = [f"--{name}={value}" for name, value in options.items()]
    os.environ["DLPRIO_PROJECT"] = str(session.folder)
    os.environ["DLPRIO_ROOTS"] = os.pathsep.join(map(str, roots))
    os.environ["DLPRIO_DEVICE"] = arguments.device or ""
    # The server takes over this process, so that whoever stops the command stops the server.
    os.execv(
        sys.executable, [sys.executable, "-P", "-m", "streamlit", "run", str(app_file()), *flags]
    )


def serve(arguments: Namespace) -> None:
    roots = [root.expanduser().resolve() for root in arguments.root]
    for root in roots:
        if not root.is_dir():
            raise DlprioError(f"--root {root} is not a folder.")
    host = LOOPBACK if arguments.host == "localhost" else arguments.host.strip("[]") or "0.0.0.0"
    _launch(arguments.project, arguments, host, roots)


def demo(arguments: Namespace) -> None:
    folder = (arguments.dir or demo_project.default_folder()).expanduser()
    demo_project.prepare(folder)
    _launch(folder, arguments)
