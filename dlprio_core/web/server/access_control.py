"""The middleware that stands before every route and socket, Streamlit's own included."""

from ipaddress import ip_address
from urllib.parse import quote, urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dlprio_core.core.errors import DlprioError, explain
from dlprio_core.team.accounts import Account, sole_engineer
from dlprio_core.web.server import access, sign_in
from dlprio_core.web.server.calls import UNCACHED
from dlprio_core.web.server.state import current

LOCAL_NAMES = ("127.0.0.1", "localhost", "::1")
FORWARDING = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
POLICY_VIOLATION = 1008
NEEDS_LINK = (
    "Open the link that dlprio printed when it last started, which ends in ?token=… The link is "
    "new at each start. If you no longer have it, start dlprio again."
)


def is_own_page(headers: Headers) -> bool:
    """Tell our own pages' requests from those of other sites' scripts, forms and tags."""
    host, origin = headers.get("host", ""), headers.get("origin")
    foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    followed_link = headers.get("sec-fetch-dest") == "document"
    return origin in (None, f"http://{host}", f"https://{host}") and (followed_link or not foreign)


def is_local(connection: HTTPConnection) -> bool:
    """Tell if it comes from this machine, by no proxy. The Host's name stops DNS rebinding."""
    host, client = connection.headers.get("host", ""), connection.client
    try:
        named_locally = urlsplit(f"//{host}").hostname in LOCAL_NAMES and "@" not in host
        from_here = client is not None and ip_address(client.host).is_loopback
    except ValueError:
        return False
    return named_locally and from_here and not any(h in connection.headers for h in FORWARDING)


def _wants_page(connection: HTTPConnection) -> bool:
    at_top = connection.scope["path"].count("/") == 1
    return at_top and "text/html" in connection.headers.get("accept", "")


def _refusal(connection: HTTPConnection, status: int, message: str) -> Response:
    if _wants_page(connection):
        return sign_in.notice(message, status)
    return JSONResponse({"error": message}, status, UNCACHED)


def _to_sign_in(connection: HTTPConnection) -> Response:
    if not _wants_page(connection):
        message = "You are not signed in, or your sign-in has expired."
        return JSONResponse({"error": message, "signIn": True}, 401, UNCACHED)
    page = connection.scope["path"][1:]
    query = f"?{connection.url.query}" if connection.url.query else ""
    wanted = f"?next={quote(page + query, safe='')}" if page in access.PAGES else ""
    return RedirectResponse(f"sign-in{wanted}", 303, UNCACHED)  # relative, for a proxy's sub-path


def _without_token(connection: HTTPConnection) -> Response:
    """Send the browser on to the same page, so that the token leaves its address bar."""
    query = connection.url.remove_query_params("token").query
    page = f"./{quote(connection.scope['path'][1:])}"
    return RedirectResponse(f"{page}?{query}" if query else page, 303, UNCACHED)


def _refusal_without_accounts(connection: HTTPConnection, needed: access.Level) -> Response | None:
    admission = current().visitors.admission
    if not is_local(connection):
        hint = "Make one with `dlprio user add`."
        message = f"Without accounts, dlprio answers only on 127.0.0.1. {hint}"
        return _refusal(connection, 403, message)
    if needed == "anyone" or admission.has_cookie(connection) or admission.has_token(connection):
        return None
    return _refusal(connection, 401, NEEDS_LINK)


def _admit(connection: HTTPConnection) -> Account | Response | None:
    """Return who it is, or the refusal; or None for nobody, on a path that is open to anyone."""
    visitors, needed = current().visitors, access.needed_for(connection.scope["path"])
    if not is_own_page(connection.headers):
        hint = "Behind a proxy, pass on the Host header with its port."
        return _refusal(connection, 403, f"dlprio answers only its own pages. {hint}")
    try:
        if not visitors.have_accounts():
            return _refusal_without_accounts(connection, needed) or sole_engineer()
        account = visitors.signed_in(connection.cookies)
    except (DlprioError, OSError) as error:
        local = is_local(connection)
        return _refusal(connection, 503, explain(error) if local else "The project cannot be read.")
    if account is None and needed != "anyone":
        return _to_sign_in(connection)
    if account and needed == "engineer" and not account.is_engineer:
        return _refusal(connection, 403, "This is for engineers.")
    return account


def _resume_only_own(scope: Scope, account: Account | None) -> None:
    """Stop a socket from resuming somebody else's Streamlit session, and so their buttons."""
    headers = MutableHeaders(scope=scope)
    offered = [part.strip() for part in headers.get("sec-websocket-protocol", "").split(",")]
    if len(offered) > 2 and current().visitors.drawn_for.get(offered[2]) != account:
        headers["sec-websocket-protocol"] = ", ".join(offered[:2])
        scope["subprotocols"] = offered[:2]


class AccessControl:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        connection, is_socket = HTTPConnection(scope), scope["type"] == "websocket"
        admitted = await run_in_threadpool(_admit, connection)
        closing = {"type": "websocket.close", "code": POLICY_VIOLATION}
        if isinstance(admitted, Response):
            return await (send(closing) if is_socket else admitted(scope, receive, send))
        if is_socket:
            _resume_only_own(scope, admitted)
        admission = current().visitors.admission
        by_link = not is_socket and admission.has_token(connection)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["X-Frame-Options"] = "SAMEORIGIN"
                if _wants_page(connection):  # or Back, after signing out, would show a dead page
                    headers.update(UNCACHED)
                if by_link:
                    headers.append("Set-Cookie", admission.new_cookie(connection))
            await send(message)

        async def receive_while_admitted() -> Message:
            """Check each message, because a button's callback runs before any page does."""
            message = await receive()
            if message["type"] != "websocket.receive":
                return message
            if await run_in_threadpool(_admit, connection) == admitted:
                return message
            await send(closing)
            return {"type": "websocket.disconnect", "code": POLICY_VIOLATION}

        scope["account"] = admitted
        app = _without_token(connection) if by_link and _wants_page(connection) else self.app
        await app(scope, receive_while_admitted if is_socket else receive, send_with_headers)
