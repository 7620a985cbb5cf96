"""The commands that start the app."""

import os
import socket
import sys
from argparse import Namespace
from pathlib import Path

from dlprio_core import demo as demo_project
from dlprio_core.cli.output import say
from dlprio_core.errors import DlprioError
from dlprio_core.session import Session

LOOPBACK = "127.0.0.1"


def app_file() -> Path:
    """A wheel carries the app inside the package; a checkout has it at the top."""
    package = Path(__file__).parents[1]
    installed = package / "_app" / "app.py"
    return installed if installed.exists() else package.parent / "app.py"


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        if os.name == "posix":  # as the server does, so that a port just left counts as free
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return False
    return True


def _launch(folder: Path, arguments: Namespace) -> None:
    session = Session(folder, device=arguments.device, passive=True)
    ports = [arguments.port] if arguments.port else range(8501, 8601)
    port = next(filter(_is_free, ports), None)
    if port is None:
        raise DlprioError(
            f"Port {ports[0]} is in use, or not yours to open. Choose another --port."
        )
    say(f"dlprio is starting at http://{LOOPBACK}:{port} (Ctrl-C stops it)")
    # As flags, these outrank whatever a user's own Streamlit settings say.
    options = {
        "server.address": LOOPBACK,
        "server.port": port,
        "server.headless": arguments.no_browser,
        "server.baseUrlPath": "",
        "browser.serverAddress": LOOPBACK,
        "browser.gatherUsageStats": False,
        "logger.hideWelcomeMessage": True,
    }
    flags = [f"--{name}={value}" for name, value in options.items()]
    os.environ["DLPRIO_PROJECT"] = str(session.folder)
    os.environ["DLPRIO_DEVICE"] = arguments.device or ""
    # The server takes over this process, so that whoever stops the command stops the server.
    os.execv(
        sys.executable, [sys.executable, "-P", "-m", "streamlit", "run", str(app_file()), *flags]
    )


def serve(arguments: Namespace) -> None:
    if arguments.host not in (LOOPBACK, "localhost"):
        raise DlprioError(
            f"The app has no sign-in, so it listens on {LOOPBACK} only, not {arguments.host}. "
            "To reach it from another machine, forward the port over SSH."
        )
    _launch(arguments.project, arguments)


def demo(arguments: Namespace) -> None:
    folder = (arguments.dir or demo_project.default_folder()).expanduser()
    demo_project.prepare(folder)
    _launch(folder, arguments)
