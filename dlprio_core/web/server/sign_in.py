"""Signing in and out. These are plain pages, so that nobody unknown reaches Streamlit at all."""

import math
from functools import cache
from urllib.parse import parse_qsl

from jinja2 import Template
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from dlprio_core.core.errors import DlprioError, explain
from dlprio_core.core.settings import TeamSettings
from dlprio_core.web import static_text
from dlprio_core.web.server import bodies
from dlprio_core.web.server.access import ANNOTATORS_PAGES, PAGES
from dlprio_core.web.server.calls import UNCACHED
from dlprio_core.web.server.state import current

LONGEST_FORM = 20_000


@cache
def _template() -> Template:
    return Template(static_text("sign_in.html"), autoescape=True)


def _page(status: int, **fields: object) -> Response:
    icon, script = static_text("icon.svg"), static_text("double_clicks.js")
    html = _template().render(icon=icon, script=script, **fields)
    return HTMLResponse(html, status, UNCACHED)


def notice(problem: str, status: int) -> Response:
    return _page(status, title="dlprio", problem=problem, way_back=status != 401)


def _form(status: int = 200, problem: str = "", name: str = "") -> Response:
    return _page(status, title="Sign in", problem=problem, name=name)


def _sign_in_hours() -> float:
    try:
        return current().session.settings.team.sign_in_hours
    except DlprioError:
        return TeamSettings().sign_in_hours


def _attempt(request: Request, name: str, password: str) -> Response:
    visitors, address = current().visitors, request.client.host if request.client else ""
    if wait := visitors.attempts.begin(name, address):
        problem = f"Too many failed attempts. Try again in {math.ceil(wait / 60)} min."
        return _form(429, problem, name)
    if (account := visitors.accounts.verify(name, password)) is None:
        return _form(401, "The name or the password is wrong.", name)
    visitors.attempts.succeeded(name, address)
    hours = _sign_in_hours()
    wanted = request.query_params.get("next", "")
    allowed = wanted.partition("?")[0] in (PAGES if account.is_engineer else ANNOTATORS_PAGES)
    response = RedirectResponse(f"./{wanted if allowed else ''}", 303)
    schemes = [request.headers.get(name, "") for name in ("origin", "x-forwarded-proto")]
    # Without a path, the browser takes this page's folder: under a proxy, the app's own.
    response.set_cookie(
        visitors.cookie_name,
        visitors.accounts.sign_in(account, hours),
        max_age=math.ceil(3600 * hours),
        path=None,
        secure=any(each.startswith("https") for each in (request.url.scheme, *schemes)),
        httponly=True,
        samesite="lax",
    )
    return response


async def sign_in(request: Request) -> Response:
    if not await run_in_threadpool(current().visitors.have_accounts):
        return RedirectResponse("./", 303)
    if request.method != "POST":
        return _form()
    try:
        body = await bodies.read(request, LONGEST_FORM)
    except HTTPException:
        return _form(413, "That is too long for a name and a password.")
    fields = dict(parse_qsl(body.decode(errors="replace")))
    name = fields.get("name", "")
    try:
        return await run_in_threadpool(_attempt, request, name, fields.get("password", ""))
    except (DlprioError, OSError) as error:
        return _form(503, explain(error), name)


def sign_out(request: Request) -> Response:
    visitors, response = current().visitors, JSONResponse({})
    try:
        if secret := request.cookies.get(visitors.cookie_name):
            visitors.accounts.sign_out(secret)
    except DlprioError as error:
        response = JSONResponse({"error": explain(error)}, 503)
    response.set_cookie(visitors.cookie_name, "", max_age=0, path=None, httponly=True)
    return response


ROUTES = [
    Route("/sign-in", sign_in, methods=["GET", "POST"]),
    Route("/sign-out", sign_out, methods=["POST"]),
]
