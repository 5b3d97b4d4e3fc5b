"""The one HTTP endpoint for programs. It keeps nothing between calls."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import gradio as gr
from gradio_client.utils import is_http_url_like

from crosspin import CrosspinError

from .engine import Ask, Engine
from .messages import to_hints


def add_endpoint(engine: Engine) -> None:
    def locate(
        photo: str | None,
        click_x: float | None,
        click_y: float | None,
        reference: str | None,
        backend: str = engine.backend,
        hints: dict[str, Any] | None = None,
        sidecars: list[str] | None = None,
    ) -> dict[str, Any]:
        """Find the object at a click on a photo, on a satellite image."""
        if (
            photo is None
            or reference is None
            or click_x is None
            or click_y is None
            or not isinstance(hints or {}, dict)
        ):
            raise gr.Error("Give photo, click_x, click_y and reference; hints is an object.", print_exception=False)
        try:
            checked = vars(to_hints(hints or {}))
        except CrosspinError as error:
            raise gr.Error(str(error), print_exception=False) from error
        with tempfile.TemporaryDirectory() as folder:
            if sidecars:  # Uploads land in separate folders, and a picture must lie beside its world file.
                reference = [shutil.copy(file, folder) for file in (*sidecars, reference)][-1]
            (reply,) = engine.answer(Ask(Path(photo), (click_x, click_y), Path(reference), (backend,), checked))
        if reply.location is None:
            raise gr.Error(reply.problem, print_exception=False)
        return reply.location.to_record()

    inputs = [
        _uploads_only(gr.File(visible=False)),
        gr.Number(visible=False),
        gr.Number(visible=False),
        _uploads_only(gr.File(visible=False)),
        gr.Textbox(engine.backend, visible=False),
        gr.JSON(visible=False),
        _uploads_only(gr.File(visible=False, file_count="multiple")),
    ]
    gr.Button(visible=False).click(locate, inputs, gr.JSON(visible=False), api_name="locate", concurrency_id="models")


def _uploads_only(component: gr.File) -> gr.File:
    """Gradio refuses paths on the server by itself, but would download a URL."""
    fetch = component.async_move_resource_to_block_cache

    async def fetch_unless_remote(url_or_file_path: str | Path | None) -> str | None:
        if is_http_url_like(str(url_or_file_path)):
            raise gr.Error("Upload the file itself; URLs are not fetched.", print_exception=False)
        return await fetch(url_or_file_path)

    component.async_move_resource_to_block_cache = fetch_unless_remote  # type: ignore[method-assign]
    return component
