"""Limits on what a request may carry, counted as it arrives, since a chunked body announces no size."""

import json
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from crosspin import InputError

UPLOAD_ROUTES = ("/crosspin/upload", "/gradio_api/upload")  # They go to disk, within limits of their own.
LIST_ROUTES = ("/crosspin/open_points", "/crosspin/export", "/crosspin/intersect")
LARGEST_LIST_MB, LARGEST_MESSAGE_MB = 64, 1
MOST_POINTS = 50_000
# Parsed JSON takes memory for each value, however short. A saved point has six objects and a few hundred values.
MOST_OBJECTS, MOST_VALUES = 6 * MOST_POINTS + 10, 8_000_000
TOO_LONG = f"The page takes lists of up to {LARGEST_LIST_MB} MB and {MOST_POINTS:,} points."


class BoundedBodies:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] in ("GET", "HEAD") or _route(scope) in UPLOAD_ROUTES:
            return await self._app(scope, receive, send)
        is_list = _route(scope) in LIST_ROUTES
        try:
            body = await _read(Request(scope, receive), is_list)
        except InputError as error:
            return await JSONResponse({"problem": str(error)}, 413)(scope, receive, send)
        except ClientDisconnect:
            return None
        waiting: list[Message] = [{"type": "http.request", "body": body if is_list else _with_plain_files(body)}]

        async def replay() -> Message:
            return waiting.pop() if waiting else await receive()

        await self._app(scope, replay, send)


def _route(scope: Scope) -> str:
    return scope["path"].removeprefix(scope.get("root_path", ""))


async def _read(request: Request, is_list: bool) -> bytes:
    largest = (LARGEST_LIST_MB if is_list else LARGEST_MESSAGE_MB) << 20
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        raise InputError("Files are taken only as uploads.")
    body, objects, values = bytearray(), 0, 0
    async for chunk in request.stream():
        body += chunk
        objects, values = objects + chunk.count(b"{"), values + sum(map(chunk.count, b",[]"))
        if len(body) > largest or objects > MOST_OBJECTS or values > MOST_VALUES:
            raise InputError(TOO_LONG if is_list else f"A request may hold up to {LARGEST_MESSAGE_MB} MB.")
    return bytes(body)


def _with_plain_files(body: bytes) -> bytes:
    """Gradio downloads or copies whatever a file object names, in any input. Without `meta`, it is plain data."""

    def plain(entry: dict[str, Any]) -> dict[str, Any]:
        return {"path": entry["path"]} if "path" in entry else entry

    try:
        return json.dumps(json.loads(body, object_hook=plain)).encode()
    except (ValueError, RecursionError):
        return b"" if b"{" in body else body
