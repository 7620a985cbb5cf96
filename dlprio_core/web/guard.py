"""Only this machine's own pages may talk to the app."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOCAL_NAMES = ("127.0.0.1", "localhost", "::1")


def is_local(headers: Headers) -> bool:
    """Host stops DNS rebinding. Origin and Sec-Fetch-Site stop other sites' scripts and tags."""
    host, origin = headers.get("host", ""), headers.get("origin")
    try:
        named_locally = urlsplit(f"//{host}").hostname in LOCAL_NAMES and "@" not in host
    except ValueError:
        return False
    foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    followed_link = headers.get("sec-fetch-dest") == "document"
    own_origin = origin in (None, f"http://{host}", f"https://{host}")
    return named_locally and own_origin and (followed_link or not foreign)


class LocalOnly:
    """Middleware for every route and socket, Streamlit's own included."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_unframed(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["X-Frame-Options"] = "SAMEORIGIN"
            await send(message)

        if scope["type"] == "lifespan" or is_local(Headers(scope=scope)):
            await self.app(scope, receive, send_unframed)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            refusal = PlainTextResponse("dlprio answers only its own pages, on 127.0.0.1.", 403)
            await refusal(scope, receive, send)
