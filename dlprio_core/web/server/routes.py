"""What the grid asks of the server. Internal: these routes may change between releases."""

import math
import re
from contextlib import suppress
from dataclasses import asdict
from functools import partial

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.queue_kinds import QUEUE_KINDS
from dlprio_core.core.settings import GENERATED
from dlprio_core.data.modalities.base import FORMS
from dlprio_core.review.audits import exposure
from dlprio_core.review.batches import in_place, leases, tiles
from dlprio_core.review.batches.events import NotYours, apply_events, are_overtaken
from dlprio_core.review.batches.neighbours import neighbour_groups
from dlprio_core.review.batches.ranked import RankedBatches
from dlprio_core.review.batches.source import BatchSource
from dlprio_core.review.storage.store import Batch
from dlprio_core.web.server import access, bodies, browsing_routes
from dlprio_core.web.server.calls import UNCACHED, Call, endpoint_of
from dlprio_core.web.server.state import current

KEPT = {"Cache-Control": "private, max-age=86400, immutable", "X-Content-Type-Options": "nosniff"}
MOST_EVENTS = 1000


def _own_batch(call: Call, uid: str) -> Batch:
    batch = call.session.store.batch(uid)
    if batch is None:
        raise HTTPException(404, "There is no such batch.")
    if batch.annotator != call.account.name:
        raise HTTPException(403, "This batch is somebody else's. Reload the page.")
    if not access.may_open(call.account, batch):
        raise HTTPException(403, "This is for engineers.")
    return batch


def _batch(call: Call, uid: str) -> tuple[BatchSource, Batch]:
    batch = _own_batch(call, uid)
    return call.session.batch_source(batch), batch


def batch_view(call: Call, uid: str, revisit: bool = False) -> Response:
    view = tiles.batch_view(*_batch(call, uid), revisit)
    return JSONResponse(view | {"engineer": call.account.is_engineer}, headers=UNCACHED)


def batch_standing(call: Call, uid: str) -> Response:
    """Say what has become of the batch. A revisit gives the log's revision at its start."""
    session, batch = call.session, _own_batch(call, uid)
    if revisited := call.query.get("revisited"):
        if not re.fullmatch(r"[0-9]{1,18}", revisited):
            raise HTTPException(400, "That is no revision of the log.")
        news = leases.revisit_standing(session.store, batch, int(revisited))
    else:
        # Someone who works alone has nobody to lose an idle batch to.
        team = session.settings.team
        minutes = team.lease_minutes if current().visitors.have_accounts() else math.inf
        news = leases.lease_standing(session.store, batch, minutes)
    if batch.queue not in QUEUE_KINDS:  # a ranked batch's standing needs no more than the log
        news |= session.batch_source(batch).news(batch)
    return JSONResponse(news, headers=UNCACHED)


def lease(call: Call, queue: str) -> Response:
    """Return the caller's open batch, or else a new one."""
    scopes, account = current().scopes, call.account
    if (kind := QUEUE_KINDS.get(queue)) is None:
        raise HTTPException(404, "There is no such queue.")
    ranked = call.session.queue(kind, scopes.split_of(kind, account))
    batch = RankedBatches(ranked).held_batch(account.name)
    if batch is None or batch.state != "open":
        batch = scopes.next_batch(ranked, account, batch)
    return JSONResponse({"batch": batch.uid if batch else None})


def neighbours(call: Call, uid: str, position: int) -> Response:
    source, batch = _batch(call, uid)
    items = source.items(batch)
    if position not in items.index:
        raise HTTPException(404, "There is no such item.")
    item = items.loc[position]
    said = tiles.said_of(item, batch, source.manner)
    where, labels = (source.signals, source.store, source.split), [said["claim"], said["suggested"]]
    groups = neighbour_groups(*where, item["row"], labels) if source.has_predictions else []
    return JSONResponse(groups, headers=UNCACHED)


def events(call: Call) -> Response:
    sent = bodies.parse_json(call.body)
    if not isinstance(sent, list) or len(sent) > MOST_EVENTS:
        raise HTTPException(400, f"Send a JSON list of at most {MOST_EVENTS:,} events.")
    current().work.give_way()
    store, account = call.session.store, call.account
    if any(isinstance(one, dict) and in_place.split_of(one.get("batch")) == "pool" for one in sent):
        with suppress(DlprioError):  # an answer is stored even while the sources cannot be read
            exposure.meet_own(call.session.signals, store)
    try:
        refusals = apply_events(store, sent, account.name, account.is_engineer)
    except NotYours as error:
        return JSONResponse({"error": str(error), "signIn": True}, 403)
    stored = [event for event, refusal in zip(sent, refusals, strict=True) if refusal is None]
    if are_overtaken(store, stored):
        return JSONResponse({"refusals": refusals, "overtaken": True})
    return JSONResponse({"refusals": refusals})


def shown_input(call: Call, split: str, digest: str, form: str) -> Response:
    """Serve an input by its content, so that a tile shows only what its verdict is about."""
    dataset = call.session.dataset
    generated = split == GENERATED and call.account.is_engineer
    there = split in dataset.split_names or (generated and (dataset.folder / split).exists())
    data = dataset.split(split) if there else None
    row = data.row_of_hash(digest) if data else None
    if data is None or data.inputs is None or row is None or form not in FORMS:
        raise HTTPException(404, "There is no such input.")
    if not data.inputs.still_holds(row, digest):
        raise HTTPException(410, "The file has changed since it was read. Scan again.")
    content, kind = data.inputs.render(row, form)
    # The same content looks different once the scale of deep images changes.
    caching = UNCACHED if data.survey.get("extremes") else {}
    return Response(content, media_type=kind, headers=KEPT | caching)


def me(request: Request) -> Response:
    server = current()
    try:
        token = server.token
    except DlprioError:
        token = None
    return JSONResponse({**asdict(request.scope["account"]), "token": token}, headers=UNCACHED)


ROUTES = [
    Route("/api/me", me),
    Route("/api/{token}/queues/{queue}/lease", endpoint_of(lease), methods=["POST"]),
    Route("/api/{token}/batches/{uid}/answered", endpoint_of(partial(batch_view, revisit=True))),
    Route("/api/{token}/batches/{uid}/standing", endpoint_of(batch_standing)),
    Route("/api/{token}/batches/{uid}", endpoint_of(batch_view)),
    Route("/api/{token}/batches/{uid}/{position:int}/neighbours", endpoint_of(neighbours)),
    Route("/api/{token}/inputs/{split}/{digest}/{form}", endpoint_of(shown_input)),
    Route("/api/{token}/events", endpoint_of(events), methods=["POST"]),
    *browsing_routes.ROUTES,
]
