"""Where a visitor left off."""

from dlprio_core.core.queue_kinds import FAILURES, QUEUE_KINDS
from dlprio_core.open_project import unranked_sources
from dlprio_core.web.server.state import Server


def landing_page(server: Server) -> str:
    visitor = server.visitor
    if not server.has_data():
        return "project" if visitor.is_engineer else FAILURES.name
    batch = server.session.store.latest_batch(visitor.name)
    if batch and batch.queue in QUEUE_KINDS and (batch.state == "open" or not visitor.is_engineer):
        return batch.queue
    if not visitor.is_engineer or (server.is_demo and not batch):
        return server.first_queue().name
    return unranked_sources()[batch.queue].page if batch and batch.state == "open" else "start"
