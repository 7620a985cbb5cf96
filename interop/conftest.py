"""The other programs, each on loopback with its telemetry off, and projects to give them."""

import os
import secrets
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest

import dlprio_core as dp
from tests.samples import CLASSES, coloured, write_images, write_net, write_npz

PROGRAMS = Path(__file__).parents[1] / ".interop"
LOOPBACK = "127.0.0.1"
TRUTH = [CLASSES[row % 3] for row in range(12)]
TEXTS = [f'@{row} says "{colour}", =é {row}' for row, colour in enumerate(TRUTH)]
FILES = [f"{'ab'[row % 2]}/café {row // 2}.png" for row in range(len(TRUTH))]
"""Each name comes in two folders."""


def _free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as server:
        return int(server.getsockname()[1])


@contextmanager
def _running(
    command: Sequence[object], port: int, folder: Path, settings: dict[str, str]
) -> Iterator[None]:
    """Run a server for the length of the block, which starts once it takes connections."""
    with (folder / "server.log").open("wb") as log:
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, env=os.environ | settings, stdout=log, stderr=log
        )
    try:
        deadline = time.monotonic() + 900
        while True:
            with socket.socket() as probe:
                if probe.connect_ex((LOOPBACK, port)) == 0:
                    break
            if process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"{command[0]} did not start. See {log.name}.")
            time.sleep(0.5)
        yield
    finally:
        process.terminate()
        process.wait()


@pytest.fixture(scope="session")
def label_studio(tmp_path_factory: pytest.TempPathFactory) -> Iterator[httpx.Client]:
    folder, port, token = tmp_path_factory.mktemp("ls"), _free_port(), secrets.token_hex(20)
    command = [PROGRAMS / "label-studio/bin/label-studio", "start", "--no-browser"]
    options = {"--internal-host": LOOPBACK, "--port": port, "--user-token": token}
    options |= {"--username": "ana@example.com", "--password": secrets.token_hex(12)}
    settings = {
        "LABEL_STUDIO_BASE_DATA_DIR": str(folder),
        "XDG_CONFIG_HOME": str(folder),
        "COLLECT_ANALYTICS": "false",
        "LATEST_VERSION_CHECK": "false",
        "SENTRY_DSN": "",
        "FRONTEND_SENTRY_DSN": "",
        "LOCAL_FILES_SERVING_ENABLED": "true",
        "LOCAL_FILES_DOCUMENT_ROOT": "/",
    }
    flags = ["--enable-legacy-api-token", *(f"{name}={value}" for name, value in options.items())]
    client = httpx.Client(
        base_url=f"http://{LOOPBACK}:{port}",
        headers={"Authorization": f"Token {token}"},
        timeout=120,
        trust_env=False,
    )
    with _running([*command, *flags], port, folder, settings), client:
        yield client


@pytest.fixture(scope="session")
def fiftyone_settings(tmp_path_factory: pytest.TempPathFactory) -> Iterator[dict[str, str]]:
    """The environment in which FiftyOne finds its database."""
    folder, port = tmp_path_factory.mktemp("mongodb"), _free_port()
    options = ["--dbpath", folder, "--bind_ip", LOOPBACK, "--port", port, "--nounixsocket"]
    with _running([PROGRAMS / "mongodb/bin/mongod", *options], port, folder, {}):
        yield os.environ | {
            "HOME": str(folder),
            "FIFTYONE_DATABASE_URI": f"mongodb://{LOOPBACK}:{port}",
            "FIFTYONE_DO_NOT_TRACK": "true",
        }


def make_project(folder: Path, kind: str, first: int = 0) -> dp.Project:
    """Return a project of "texts", "arrays" or "files" from row `first` on, all labelled blue.

    Called again, it rewrites the source and scans it.
    """
    rows, colours = range(first, len(TRUTH)), [CLASSES.index(name) for name in TRUTH]
    source, model = folder / "train.csv", None if kind == "texts" else write_net(folder)
    if kind == "texts":
        scores = {f"p_{name}": np.full(len(rows), 1 / 3) for name in CLASSES}
        pd.DataFrame({"text": TEXTS[first:], "label": "blue", **scores}).to_csv(source, index=False)
    elif kind == "files":
        write_images(folder, FILES, colours)
        pd.DataFrame({"path": FILES[first:], "label": "blue"}).to_csv(source, index=False)
    else:
        images = coloured(colours)[first:]
        source = write_npz(folder / "train.npz", images=images, labels=["blue"] * len(rows))
    if not (folder / "p").exists():
        dp.Project.create(folder / "p", source, None, model, embedder="none", classes=CLASSES)
    project = dp.Project.open(folder / "p")
    project.scan()
    return project


def labels_of(project: dp.Project, folder: Path) -> dict[str, str]:
    """Return each item's label after review by its id, in the source's order."""
    (file,) = project.export(folder / "all.csv", overwrite=True)
    table = pd.read_csv(file, dtype=str, keep_default_na=False)
    return dict(zip(table["id"], table["label"], strict=True))
