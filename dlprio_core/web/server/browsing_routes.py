"""What the grid asks about items outside a batch, and about classes."""

from typing import Annotated, TypeVar

from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from dlprio_core.browsing import tiles
from dlprio_core.browsing.catalogue import Catalogue
from dlprio_core.browsing.view import View
from dlprio_core.insights import classes
from dlprio_core.review import class_editing
from dlprio_core.review.batches.event_forms import MOST_ENTRIES
from dlprio_core.review.displays import displays
from dlprio_core.web.server import bodies
from dlprio_core.web.server.calls import UNCACHED, Call, endpoint_of
from dlprio_core.web.server.state import current

EXAMPLES = 5
Form = TypeVar("Form", bound=BaseModel)


class Stretch(BaseModel):
    """Some of the tiles of a view."""

    view: View
    visit: Annotated[str, Field(max_length=64)]
    start: Annotated[int, Field(ge=0, lt=2**40)] = 0
    count: Annotated[int, Field(ge=0, le=MOST_ENTRIES)] = 0


class NewClass(BaseModel):
    name: str


def _for_engineers(call: Call) -> None:
    if not call.account.is_engineer:
        raise HTTPException(403, "This is for engineers.")


def _sent(call: Call, form: type[Form]) -> Form:
    try:
        return form.model_validate(bodies.parse_json(call.body))
    except ValidationError as error:
        raise HTTPException(400, f"That is no valid request: {error.errors()[0]['msg']}.") from None


def items(call: Call) -> Response:
    """Return some tiles; or, if none is asked for, all else that the grid needs."""
    _for_engineers(call)
    sent, name = _sent(call, Stretch), call.account.name
    catalogue = Catalogue(call.session, sent.view.split)
    rows = current().views.rows(catalogue, sent.view, sent.visit)
    if not sent.count:
        return JSONResponse(tiles.grid_view(catalogue, len(rows), name) | {"engineer": True})
    wanted = rows[sent.start : sent.start + sent.count]
    return JSONResponse(tiles.tiles(catalogue, sent.view, wanted, name))


def about_item(call: Call, split: str) -> Response:
    _for_engineers(call)
    about = tiles.about(Catalogue(call.session, split), call.query.get("id", ""))
    return JSONResponse(about, headers=UNCACHED)


def class_examples(call: Call) -> Response:
    signals, name = call.session.signals, call.query.get("name", "")
    split, rows = classes.examples(signals, call.session.store, name, EXAMPLES)
    shown = displays(signals.dataset, split, rows.tolist())
    return JSONResponse({"split": split, "items": shown}, headers=UNCACHED)


def class_list(call: Call) -> Response:
    return JSONResponse({"classes": call.session.dataset.classes}, headers=UNCACHED)


def add_class(call: Call) -> Response:
    """Add a class, unless it is there. Return its name, and every class."""
    _for_engineers(call)
    session = call.session
    name = class_editing.checked_name(session.dataset, _sent(call, NewClass).name)
    if name not in session.dataset.classes:
        class_editing.add(session.settled(), session.store, name, call.account.name)
        current().follow_classes()
    return JSONResponse({"name": name, "classes": session.dataset.classes})


ROUTES = [
    Route("/api/{token}/items", endpoint_of(items), methods=["POST"]),
    Route("/api/{token}/items/{split}", endpoint_of(about_item)),
    Route("/api/{token}/classes", endpoint_of(add_class), methods=["POST"]),
    Route("/api/{token}/classes/names", endpoint_of(class_list)),
    Route("/api/{token}/classes/examples", endpoint_of(class_examples)),
]
