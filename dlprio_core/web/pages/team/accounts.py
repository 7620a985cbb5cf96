"""Making and changing accounts."""

from functools import partial
from typing import get_args

import pandas as pd
import streamlit as st

from dlprio_core.core.errors import DlprioError
from dlprio_core.team.accounts import Account, Accounts, Role
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import buttons, frame, markup

ROLES: tuple[Role, ...] = get_args(Role)
POWERS = {
    "engineer": "will be able to change every setting, and to run code on this server.",
    "annotator": "will only be able to review, until an engineer changes that.",
}


def _done(message: str) -> None:
    st.session_state["team-said"] = message
    st.session_state["accounts-changed"] = st.session_state.get("accounts-changed", 0) + 1
    st.rerun()


def _add(server: Server, first: bool, key: str) -> None:
    markup.title("Add an account")
    if first:
        markup.muted(
            "Once there is an account, everyone must sign in, you too. Keep the name below, so "
            "that your verdicts stay yours."
        )
    with st.form(f"add-{key}", border=False):
        name = st.text_input("Name", server.annotator if first else "", autocomplete="off")
        password = st.text_input("Password", type="password", autocomplete="new-password")
        again = st.text_input("The password again", type="password", autocomplete="new-password")
        roles: tuple[Role, ...] = ("engineer",) if first else ROLES
        role = st.selectbox("Role", roles)
        added = st.form_submit_button("Add", type="primary")
    if added:
        if password != again:
            raise DlprioError("The two passwords differ. Type them again.")
        account = server.visitors.accounts.add(name, password, role)
        _done(f"Added {account.name} as an {account.role}.")


def _change(server: Server, everyone: list[Account], key: str) -> None:
    markup.title("Change an account")
    accounts = server.visitors.accounts
    by_name = {account.name: account for account in everyone}
    if (one := by_name.get(st.selectbox("Account", list(by_name), None) or "")) is None:
        return
    with st.form(f"change-{key}-{one.name}", border=False):
        password = st.text_input("New password", type="password", autocomplete="new-password")
        changed = st.form_submit_button("Set the password")
    if changed:
        accounts.set_password(one.name, password)
        _done(f"{one.name} has a new password, and is signed out everywhere.")
    other: Role = "annotator" if one.is_engineer else "engineer"
    with st.container(horizontal=True):
        buttons.confirmed(
            f"Make an {other}",
            f"{one.name} {POWERS[other]}",
            "Yes, change the role",
            partial(_set_role, accounts, one.name, other),
        )
        buttons.confirmed(
            "Sign out everywhere",
            f"{one.name} will have to sign in again in every browser. No answer is lost.",
            "Yes, sign them out",
            partial(_sign_out, accounts, one.name),
        )
        last = len(everyone) == 1
        buttons.confirmed(
            "Remove",
            f"The account of {one.name} is deleted, and their batch returns. Their verdicts stay.",
            "Yes, remove it",
            partial(_remove, accounts, one.name),
            help="A team keeps at least one account." if last else None,
            disabled=last,
        )


def _set_role(accounts: Accounts, name: str, role: Role) -> None:
    accounts.set_role(name, role)
    _done(f"{name} is an {role}.")


def _sign_out(accounts: Accounts, name: str) -> None:
    accounts.sign_out_everywhere(name)
    _done(f"{name} is signed out everywhere.")


def _remove(accounts: Accounts, name: str) -> None:
    accounts.remove(name)
    _done(f"Removed {name}. Their verdicts still count.")


def draw(server: Server) -> None:
    if not server.exists():
        markup.notice("Accounts belong to a project. Load data on the Project page first.")
        return
    everyone, key = server.visitors.accounts.all(), str(st.session_state.get("accounts-changed"))
    listed, added, changed = st.columns(3, border=True)
    with listed:
        markup.title("Accounts", "Annotators only review.")
        if everyone:
            rows = [(account.name, account.role) for account in everyone]
            st.dataframe(pd.DataFrame(rows, columns=["Name", "Role"]), hide_index=True)
        else:
            markup.muted("There are none, so only the printed link opens the app.")
    with added, frame.showing_errors():
        _add(server, not everyone, key)
    with changed, frame.showing_errors():
        _change(server, everyone, key)
