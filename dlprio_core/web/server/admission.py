"""Who gets in where there are no accounts: whoever has opened the link that the server printed.

The link's token is new at each start. The cookie that it becomes is signed with a key that stays
in the user's home, so that a tab which was left open still gets in after a restart.
"""

import hmac
import os
import secrets
import time
from contextlib import suppress
from pathlib import Path

from starlette.requests import HTTPConnection

from dlprio_core.core.files import replacing

COOKIE_SECONDS = 30 * 24 * 3600
KEY_BYTES = 32


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _is_private(path: Path) -> bool:
    status = path.stat()
    return os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o077)


def _kept_key() -> bytes:
    """Return this user's signing key. Where none can be kept, it lasts as long as the server."""
    key = secrets.token_bytes(KEY_BYTES)
    with suppress(OSError, RuntimeError):  # a home that is read-only, or unknown
        path = Path.home() / ".dlprio" / "cookie-key"
        if not (path.exists() and _is_private(path) and path.stat().st_size == KEY_BYTES):
            with replacing(path) as temporary:
                temporary.touch(0o600)
                temporary.write_bytes(key)
        if _is_private(path):
            return path.read_bytes()
    return key


def _cookie_name(connection: HTTPConnection) -> str:
    """Name the cookie for the port in the browser's address bar, because cookies ignore ports."""
    port = connection.headers.get("host", "").rpartition(":")[2]
    return f"dlprio-link-{port if port.isascii() and port.isdigit() else 80}"


class Admission:
    def __init__(self) -> None:
        chosen = os.environ.get("DLPRIO_TOKEN", "")
        self.token = chosen or secrets.token_hex(24)
        # A chosen token is its own key, so that choosing another shuts every browser out.
        self._key = _bytes(chosen) or _kept_key()

    def _signature(self, connection: HTTPConnection, expires: str) -> str:
        """Sign for the port that was reached, so that one server's cookie opens no other."""
        _, port = connection.scope["server"]
        return hmac.new(self._key, _bytes(f"{port} {expires}"), "sha256").hexdigest()

    def has_token(self, connection: HTTPConnection) -> bool:
        given = connection.query_params.get("token", "")
        return hmac.compare_digest(_bytes(given), _bytes(self.token))

    def has_cookie(self, connection: HTTPConnection) -> bool:
        expires, _, given = connection.cookies.get(_cookie_name(connection), "").partition(".")
        signed = hmac.compare_digest(_bytes(given), _bytes(self._signature(connection, expires)))
        return signed and time.time() < int(expires)

    def new_cookie(self, connection: HTTPConnection) -> str:
        """Return the value of the Set-Cookie header that lets this browser in from now on."""
        expires = str(int(time.time()) + COOKIE_SECONDS)
        pair = f"{_cookie_name(connection)}={expires}.{self._signature(connection, expires)}"
        return f"{pair}; Max-Age={COOKIE_SECONDS}; Path=/; HttpOnly; SameSite=Lax"
