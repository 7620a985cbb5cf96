"""Each annotator's current answers, as a table."""

import logging
from collections.abc import Callable

import pandas as pd

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.settings import GENERATED, SPLITS
from dlprio_core.core.task import decode_answer
from dlprio_core.review import detaching
from dlprio_core.review.storage.store import Store
from dlprio_core.review.verdicts import SplitVerdicts
from dlprio_core.signals.store import SignalStore

log = logging.getLogger("dlprio")


def current_answers(open_signals: Callable[[], SignalStore], store: Store) -> pd.DataFrame:
    """List them under today's ids; or as they were stored, if the sources are out of reach."""
    rows = []
    for name in (*SPLITS, GENERATED):
        if (stored := store.verdicts(name)).empty:
            continue
        try:
            dataset = open_signals().dataset
            _ = dataset.split(name), dataset.classes
        except DlprioError:
            current = stored.drop_duplicates(["item_id", "annotator"], keep="last")
        else:
            verdicts = SplitVerdicts.read(dataset, store, name)
            current = verdicts.current.assign(item_id=verdicts.split.ids[verdicts.current["row"]])
            if notice := detaching.notice(name, len(verdicts.detached)):
                log.warning("%s", notice)
        said = current.itertuples()
        rows += [(name, v.item_id, v.annotator, decode_answer(v.kind, v.value)) for v in said]
    return pd.DataFrame(rows, columns=["split", "id", "annotator", "answer"], dtype=object)
