"""How a request of the grid reaches its handler, and how a refusal gets back."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from dlprio_core.core.errors import DlprioError, explain
from dlprio_core.session import Session
from dlprio_core.team.accounts import Account
from dlprio_core.web.server import bodies
from dlprio_core.web.server.state import current

UNCACHED = {"Cache-Control": "no-store"}


@dataclass(frozen=True)
class Call:
    session: Session
    account: Account
    """From the cookie, and from nothing else that the request says."""
    query: Mapping[str, str]
    body: bytes


def _session_of(token: str) -> Session:
    server = current()
    if token != server.token:
        raise HTTPException(409, "The server has another project open.")
    return server.session


def endpoint_of(handle: Callable[..., Response]) -> Callable[[Request], Awaitable[Response]]:
    def run(request: Request, body: bytes) -> Response:
        parameters = dict(request.path_params)
        session = _session_of(parameters.pop("token"))
        call = Call(session, request.scope["account"], request.query_params, body)
        return handle(call, **parameters)

    async def endpoint(request: Request) -> Response:
        try:
            body = b""
            if request.method == "POST":  # nothing is read that is meant for another project
                await run_in_threadpool(_session_of, request.path_params["token"])
                body = await bodies.read(request, bodies.MOST_JSON_BYTES)
            return await run_in_threadpool(run, request, body)
        except HTTPException as error:
            return JSONResponse({"error": error.detail}, error.status_code)
        except (DlprioError, OSError) as error:
            return JSONResponse({"error": explain(error)}, 503)

    return endpoint
