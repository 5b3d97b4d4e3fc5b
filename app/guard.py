"""Keeps other sites in the user's browser away from a server on loopback, which has no login to do that."""

import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip", "via")
DEFAULT_PORTS = {"http": 80, "https": 443}

Address = tuple[str, int | None]  # A host name, and the port if one is stated.


def is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name.strip("[]")).is_loopback
    except ValueError:
        return name == "localhost" or name.endswith(".localhost")


class OwnSiteOnly:
    """`allowed_hosts` are names under which a proxy offers the page."""

    def __init__(self, app: ASGIApp, allowed_hosts: Collection[str]) -> None:
        self._app, self._allowed = app, {_address(name)[0] for name in allowed_hosts} - {""}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = "" if scope["type"] == "lifespan" else self._refusal(Headers(scope=scope), scope["server"][1])
        if not refusal:
            await self._app(scope, receive, send)
        elif scope["type"] == "http":
            advice = "If this is your proxy, start Crosspin with --allow-host and its name."
            await PlainTextResponse(f"{refusal} {advice}", 403)(scope, receive, send)

    def _refusal(self, headers: Headers, own_port: int) -> str:
        name, port = _address(headers.get("host", ""))
        proxied = any(header in headers for header in PROXY_HEADERS)
        # A site that points its own name at this machine can add any header, but must name our port to get here.
        through_proxy = proxied and (port or DEFAULT_PORTS["http"]) != own_port
        if not (is_loopback(name) or name in self._allowed or through_proxy):
            return "This server answers only to its own address."
        sender = headers.get("sec-fetch-site")  # Set by the browser, on loopback and over HTTPS.
        if sender == "same-origin":
            return ""
        if (origin := headers.get("origin")) is None:
            is_embedded = sender in ("cross-site", "same-site") and headers.get("sec-fetch-mode") != "navigate"
            return "This server does not answer other sites." * is_embedded
        origin_name, origin_port = _address(origin)
        if is_loopback(origin_name) and is_loopback(name) and origin_port == port:
            return ""
        public_name, public_port = _address(headers.get("x-forwarded-host", "").split(",")[0].strip())
        if not public_name and not is_loopback(name):
            public_name, public_port = name, port
        is_public_page = proxied and origin_name == public_name != "" and public_port in (None, origin_port)
        return "" if is_public_page or origin_name in self._allowed else "This server does not answer other sites."


def _address(text: str) -> Address:
    """Of a Host or an Origin. A default port counts as unstated."""
    try:
        parts = urlsplit(text if "//" in text else f"//{text}")
        return parts.hostname or "", None if parts.port in DEFAULT_PORTS.values() else parts.port
    except ValueError:
        return "", None
