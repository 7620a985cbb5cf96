"""Accounts and their sign-ins. Neither a password nor a cookie is stored as it is."""

import getpass
import hashlib
import os
import secrets
import sqlite3
import threading
import time
import unicodedata
from dataclasses import dataclass
from functools import cache
from typing import Literal

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError

from dlprio_core.core.errors import DlprioError, did_you_mean
from dlprio_core.review.batches.leases import end_batches
from dlprio_core.review.names import folded, known_name
from dlprio_core.review.storage.store import Store

Role = Literal["annotator", "engineer"]
LONGEST_NAME, SHORTEST_PASSWORD, LONGEST_PASSWORD = 64, 8, 1024
_HASHER = PasswordHasher()
_HASHING = threading.Semaphore(2)  # each hash takes 64 MB


@dataclass(frozen=True)
class Account:
    name: str
    role: Role

    @property
    def is_engineer(self) -> bool:
        return self.role == "engineer"


def own_name() -> str:
    """Return who is at work where nobody signs in."""
    try:
        return os.environ.get("DLPRIO_ANNOTATOR") or getpass.getuser()
    except (OSError, KeyError):
        return "local"


def sole_engineer() -> Account:
    """Return the account of whoever works on a project that has none."""
    return Account(own_name(), "engineer")


def _bytes(password: str) -> bytes:
    return unicodedata.normalize("NFKC", password).encode(errors="surrogatepass")


def _hashed(password: str) -> str:
    if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
        raise DlprioError(
            f"The password has {len(password):,} characters, but needs {SHORTEST_PASSWORD} to "
            f"{LONGEST_PASSWORD:,}."
        )
    with _HASHING:
        return _HASHER.hash(_bytes(password))


@cache
def _decoy() -> str:
    """Return a hash to check for an unknown name, so that timing does not tell which exist."""
    return _hashed(secrets.token_hex())


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Accounts:
    def __init__(self, store: Store) -> None:
        self.store = store

    def all(self) -> list[Account]:
        rows = self.store.rows("SELECT name, role FROM accounts ORDER BY name")
        return [Account(*row) for row in rows]

    def exist(self) -> bool:
        return bool(self.store.rows("SELECT 1 FROM accounts LIMIT 1"))

    def lookup(self, name: str) -> Account | None:
        return next((one for one in self.all() if folded(one.name) == folded(name)), None)

    def named(self, name: str) -> Account:
        if (account := self.lookup(name)) is None:
            hint = did_you_mean(name, [one.name for one in self.all()])
            raise DlprioError(f'There is no account "{name}".{hint}')
        return account

    def add(self, name: str, password: str, role: Role | None = None) -> Account:
        """Add an account. Without a role, the first is an engineer's and others annotators'."""
        name = unicodedata.normalize("NFC", name.strip())
        if not name or len(name) > LONGEST_NAME or not name.isprintable():
            raise DlprioError(f"A name has 1 to {LONGEST_NAME} printable characters.")
        hashed = _hashed(password)
        with self.store.transaction() as connection:
            if other := self.lookup(name):
                raise DlprioError(f'There is an account "{other.name}" already.')
            name = known_name(self.store, name)
            role = role or ("annotator" if self.exist() else "engineer")
            if role != "engineer" and not self.exist():
                raise DlprioError("The first account must be an engineer's.")
            connection.execute("INSERT INTO accounts VALUES (?, ?, ?)", (name, role, hashed))
        return Account(name, role)

    def set_password(self, name: str, password: str, keeping: str = "") -> None:
        """Set it, and end the account's sign-ins but for the one whose secret is `keeping`."""
        name, hashed = self.named(name).name, _hashed(password)
        with self.store.transaction() as connection:
            change = "UPDATE accounts SET password_hash = ? WHERE name = ?"
            connection.execute(change, (hashed, name))
            end_others = "DELETE FROM sign_ins WHERE name = ? AND secret_hash != ?"
            connection.execute(end_others, (name, _digest(keeping)))

    def _keep_an_engineer(self, before: Account) -> None:
        left = self.all()
        if before.is_engineer and left and not any(one.is_engineer for one in left):
            raise DlprioError(f"{before.name} is the only engineer. Make another one first.")

    def set_role(self, name: str, role: Role) -> None:
        with self.store.transaction() as connection:
            account = self.named(name)
            connection.execute("UPDATE accounts SET role = ? WHERE name = ?", (role, account.name))
            self._keep_an_engineer(account)

    def remove(self, name: str) -> None:
        """Remove an account. Its verdicts stay, and its batches return."""
        with self.store.transaction() as connection:
            account = self.named(name)
            connection.execute("DELETE FROM accounts WHERE name = ?", (account.name,))
            self._keep_an_engineer(account)
            end_batches(self.store, account.name, "return")

    def verify(self, name: str, password: str) -> Account | None:
        account = self.lookup(name)
        query = "SELECT password_hash FROM accounts WHERE name = ?"
        stored = self.store.rows(query, account.name) if account else []
        hashed = stored[0][0] if stored else _decoy()
        try:
            with _HASHING:
                _HASHER.verify(hashed, _bytes(password))
        except (VerificationError, InvalidHashError):
            return None
        return account

    def sign_in(self, account: Account, hours: float) -> str:
        """Start a sign-in, and return the secret for its cookie."""
        secret, now = secrets.token_urlsafe(32), time.time()
        try:
            with self.store.transaction() as connection:
                connection.execute("DELETE FROM sign_ins WHERE expires_at <= ?", (now,))
                row = _digest(secret), account.name, now + 3600 * hours
                connection.execute("INSERT INTO sign_ins VALUES (?, ?, ?)", row)
        except sqlite3.IntegrityError:
            raise DlprioError("That account has just been removed.") from None
        return secret

    def signed_in(self, secret: str) -> Account | None:
        """Return the secret's account. It writes nothing, so a full disk signs nobody out."""
        query = "SELECT name, role FROM sign_ins JOIN accounts USING (name) WHERE secret_hash = ?"
        rows = self.store.rows(f"{query} AND expires_at > ?", _digest(secret), time.time())
        return Account(*rows[0]) if rows else None

    def sign_out(self, secret: str) -> None:
        self.store.write("DELETE FROM sign_ins WHERE secret_hash = ?", _digest(secret))

    def sign_out_everywhere(self, name: str) -> None:
        self.store.write("DELETE FROM sign_ins WHERE name = ?", self.named(name).name)
