"""Telling whose browser a request comes from."""

from collections.abc import Mapping
from pathlib import Path

from dlprio_core.core.files import key_of
from dlprio_core.review.storage.store import FILE_NAME, Store
from dlprio_core.team.accounts import Account, Accounts, sole_engineer
from dlprio_core.team.attempts import Attempts
from dlprio_core.web.server.admission import Admission


class Visitors:
    """Reads no settings, so that a slip in `project.toml` cannot affect who gets in."""

    def __init__(self, folder: Path) -> None:
        self.attempts, self.admission = Attempts(), Admission()
        self.drawn_for: dict[str, Account] = {}
        """Whose each of Streamlit's sessions is."""
        self.open(folder)

    def open(self, folder: Path) -> None:
        """Go by the accounts of this project from now on."""
        self._folder = folder
        self._accounts: Accounts | None = None
        # Cookies ignore ports, so each project on a machine needs a name of its own.
        self.cookie_name = f"dlprio-{key_of(folder)[:12]}"

    @property
    def accounts(self) -> Accounts:
        accounts = self._accounts
        if accounts is None or accounts.store.path.parent != self._folder:
            accounts = self._accounts = Accounts(Store(self._folder))
        return accounts

    def have_accounts(self) -> bool:
        return (self._folder / FILE_NAME).exists() and self.accounts.exist()

    def account(self, cookies: Mapping[str, str]) -> Account | None:
        """Return whose browser this is. Without accounts, whoever is let in is the engineer."""
        return self.signed_in(cookies) if self.have_accounts() else sole_engineer()

    def signed_in(self, cookies: Mapping[str, str]) -> Account | None:
        return self.accounts.signed_in(cookies.get(self.cookie_name, ""))
