"""Which pages the menu offers, under which job, and on which one a visitor lands."""

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.queue_kinds import FAILURES, LABELS, QUEUE_KINDS, SEARCHES
from dlprio_core.open_project import unranked_sources
from dlprio_core.review.queues.availability import searchable_splits
from dlprio_core.signals.outputs import uses_stand_in
from dlprio_core.team.accounts import Account
from dlprio_core.web.server.access import ANNOTATORS_PAGES, PAGES
from dlprio_core.web.server.state import Server

SECTIONS = {
    "": ("start", *QUEUE_KINDS, "items", "classes"),
    "Inspect": ("overview", "regions", "duplicates", "monitors", "traces"),
    "Improve": ("retrain", "repair", "compare"),
    "Manage": ("project", "export", "team", "me"),
}


def sections_for(visitor: Account) -> dict[str, tuple[str, ...]]:
    """Return all the pages that the visitor may open."""
    return SECTIONS if visitor.is_engineer else {"": ANNOTATORS_PAGES}


def useless_pages(server: Server) -> set[str]:
    """Return the pages that have nothing to show for this project. Their addresses still work."""
    try:
        if not server.has_data():
            return set(PAGES) - {"project", "team"}
        dataset = server.session.dataset
        queues = {name for name, kind in QUEUE_KINDS.items() if searchable_splits(dataset, kind)}
        has_loss = dataset.task.has_loss
        runs_model = has_loss and any(map(dataset.runs_model, dataset.split_names))
        has_outputs = has_loss and FAILURES.name in queues and not uses_stand_in(dataset, "pool")
        searches = not queues.isdisjoint(SEARCHES)
        if LABELS.name in queues and dataset.labels("pool").present.all():
            queues.remove(LABELS.name)
        applies = {name: name in queues for name in QUEUE_KINDS} | {
            "regions": searches,
            "compare": searches,
            "retrain": has_loss and bool(dataset.modality),
            "classes": dataset.task.gives_class_logits,
            "monitors": runs_model or has_outputs,
            "traces": runs_model or bool(dataset.settings.traces.model),
            "repair": runs_model,
        }
    except (DlprioError, OSError):  # the pages themselves say what is wrong
        return set()
    return {name for name, is_useful in applies.items() if not is_useful}


def landing_page(server: Server) -> str:
    """Return the name of the page where the visitor left off."""
    visitor = server.visitor
    if not server.has_data():
        return "project" if visitor.is_engineer else FAILURES.name
    batch = server.session.store.latest_batch(visitor.name)
    if batch and batch.queue in QUEUE_KINDS and (batch.state == "open" or not visitor.is_engineer):
        return batch.queue
    if not visitor.is_engineer or (server.is_demo and not batch):
        return server.first_queue().name
    return unranked_sources()[batch.queue].page if batch and batch.state == "open" else "start"
