"""People's names, which are the same whatever their case."""

import unicodedata

from dlprio_core.review.storage.store import Store


def folded(name: str) -> str:
    """Fold a name, so that two which differ only in case or in Unicode form are one."""
    return unicodedata.normalize("NFKC", name.strip()).casefold()


def known_name(store: Store, name: str) -> str:
    """Return a name as the project spells it: as an account's, or else as the log first had it."""
    logged = "SELECT annotator FROM actions GROUP BY annotator ORDER BY min(seq)"
    known = [one for (one,) in store.rows("SELECT name FROM accounts") + store.rows(logged)]
    return next((one for one in known if name not in known and folded(one) == folded(name)), name)
