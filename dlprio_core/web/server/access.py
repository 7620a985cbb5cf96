"""Which role each page and path needs. Whatever is not listed is for engineers."""

import re
from typing import Literal

from dlprio_core.core.queue_kinds import QUEUE_KINDS
from dlprio_core.review.storage.store import Batch
from dlprio_core.team.accounts import Account

Level = Literal["anyone", "annotator", "engineer"]

PAGES = {
    "start": "Start",
    **{name: kind.title for name, kind in QUEUE_KINDS.items()},
    "items": "Items",
    "classes": "Classes",
    "project": "Project",
    "overview": "Overview",
    "regions": "Regions",
    "monitors": "Monitors",
    "traces": "Traces",
    "duplicates": "Duplicates",
    "retrain": "Retrain",
    "repair": "Repair",
    "compare": "Compare",
    "export": "Export",
    "team": "Team",
    "me": "My verdicts",
}
ANNOTATORS_PAGES = (*QUEUE_KINDS, "me")

_ANYONE = re.compile(r"/(sign-in|_stcore/health)")
# Streamlit's page finds its server by asking below its own path first, and expects a 404 there.
_ANNOTATOR = re.compile(
    rf"/(|sign-out|favicon\.png|manifest\.json|(static|api)/.*|{'|'.join(ANNOTATORS_PAGES)}"
    r"|(\w+/)?_stcore/(health|host-config|stream))"
)


def needed_for(path: str) -> Level:
    if ".." in path.split("/"):
        return "engineer"
    if _ANYONE.fullmatch(path):
        return "anyone"
    return "annotator" if _ANNOTATOR.fullmatch(path) else "engineer"


def may_open(account: Account, batch: Batch) -> bool:
    """Tell if the role allows it: annotators get only the batches of ranked queues."""
    return account.is_engineer or batch.queue in QUEUE_KINDS
