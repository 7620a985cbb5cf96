"""A project with accounts, and its people over HTTP or in a browser."""

from unittest.mock import patch

import httpx
import numpy as np
from argon2 import PasswordHasher

import dlprio_core as dp
from dlprio_core.session import Session
from dlprio_core.team.accounts import Accounts
from tests.samples import CLASSES, coloured, write_npz

PASSWORD = "correct horse"


def team_project(folder, items=60, annotators=("ana", "bo"), copies=None, **settings):
    """Make a project with images and outputs in both splits. Its engineer is eve.

    `copies` gives, for rows of either split, the row of train whose image they have.
    """
    generator, splits, copies = np.random.default_rng(0), {}, copies or {}
    for seed, (name, count) in enumerate((("train", 60), ("pool", items))):
        truth = np.arange(count) % 3
        arrays = {"images": coloured(truth, seed), "classes": CLASSES}
        arrays["logits"] = 2 * np.eye(3)[truth] + generator.normal(size=(count, 3))
        labels = {"labels": truth} if name == "train" else {}
        for row, original in copies.get(name, {}).items():
            arrays["images"][row] = coloured(np.arange(60) % 3)[original]
        splits[name] = write_npz(folder / f"{name}.npz", **arrays, **labels)
    dp.Project.create(folder / "team", **splits, embedder="none").scan()
    session = Session(folder / "team")
    session.set({"review": {"batch_size": 20}, **settings})
    # A hash carries its own cost, so the server also checks these in no time.
    with patch("dlprio_core.team.accounts._HASHER", PasswordHasher(1, 64, 1)):
        for name in ("eve", *annotators):
            Accounts(session.store).add(name, PASSWORD)
    return session


def client(app, name=None):
    # There is no TLS to verify, and loading the certificates is slow.
    http = httpx.Client(base_url=app.url, trust_env=False, timeout=60, verify=False)
    if name:
        assert http.post("/sign-in", data={"name": name, "password": PASSWORD}).status_code == 303
    return http


def sign_in(page, name, url=None, password=PASSWORD):
    if url:
        page.goto(url)
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Sign in").click()
