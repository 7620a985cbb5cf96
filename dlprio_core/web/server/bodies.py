"""Reading a request's body within stated limits."""

import json
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request

MOST_JSON_BYTES = 8_000_000
DEEPEST_JSON = 16


async def read(request: Request, most_bytes: int) -> bytes:
    """Return the body, or refuse it as soon as it is known to be too long."""
    too_long = HTTPException(413, f"A request may hold at most {most_bytes:,} bytes.")
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise too_long
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > most_bytes:
            raise too_long
    return bytes(body)


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(DEEPEST_JSON):
        level = [
            inner
            for outer in level
            if isinstance(outer, list | dict)
            for inner in (outer.values() if isinstance(outer, dict) else outer)
        ]
    return any(isinstance(inner, list | dict) for inner in level)


def parse_json(body: bytes) -> Any:
    too_deep = HTTPException(400, f"JSON may be nested at most {DEEPEST_JSON} deep.")
    try:
        value = json.loads(body)
    except RecursionError:
        raise too_deep from None
    except ValueError:
        raise HTTPException(400, "The body is not JSON.") from None
    if _is_too_deep(value):
        raise too_deep
    return value
