"""Who may see the page and work its controls."""

from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import quote

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

SHORTEST_TOKEN = 16
TOKEN_VARIABLE = "LATENTLOOP_DASHBOARD_TOKEN"
_COOKIE = "latentloop_token"


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_exposure(host: str, token: str | None) -> None:
    if token is None and not is_loopback(host):
        raise ValueError(f"listening on {host!r} is open to others, so set {TOKEN_VARIABLE}")
    if token is not None and len(token) < SHORTEST_TOKEN:
        raise ValueError(f"the token needs at least {SHORTEST_TOKEN} characters, not {len(token)}")


class Gate:
    """Refuses other sites' pages, and whoever lacks the token if there is one.

    With no token the Host must be a loopback name, because any site can point its own name at
    127.0.0.1. With one, `/?token=...` trades it for a cookie, which no other name receives.
    """

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._token = token and quote(token, safe="")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer: ASGIApp | None = self._intercept(HTTPConnection(scope))
        if answer and scope["type"] == "websocket":
            answer = WebSocketClose()
        await (answer or self._app)(scope, receive, send)

    def _intercept(self, request: HTTPConnection) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if origin not in (None, f"http://{host}", f"https://{host}"):
            return PlainTextResponse("Another site's page may not use this dashboard.", 403)
        if self._token is None:
            if is_loopback(host if host.endswith("]") else host.rsplit(":", 1)[0]):
                return None
            return PlainTextResponse("Open this dashboard as localhost or 127.0.0.1.", 403)
        if self._is_token(quote(request.query_params.get("token", ""), safe="")):
            welcome = RedirectResponse("./", 303)
            welcome.set_cookie(_COOKIE, self._token, httponly=True, samesite="lax")
            return welcome
        if self._is_token(request.cookies.get(_COOKIE, "")):
            return None
        return PlainTextResponse("Add ?token= and this dashboard's token to the address.", 401)

    def _is_token(self, offered: str) -> bool:
        return compare_digest(offered.encode(), (self._token or "").encode())
