"""The page's layout and events."""

from collections.abc import Callable
from typing import Any

import gradio as gr

from crosspin import CrosspinError, Locator
from crosspin.bundled import EXAMPLES
from crosspin.data.cases import read_cases

from .visit import NO_LAYER, Visit
from .words import describe_next_step, describe_problem, describe_result

BACKEND_CHOICES = [("Auto", "auto"), ("Matcher", "match"), ("OCGNet", "ocgnet"), ("ReCOT", "recot")]
UPLOAD_LIFE_S = 12 * 3600
START = "Choose an example, or upload a photo and a satellite image; then click an object on the photo."


def build_page(locator: Locator) -> gr.Blocks:
    with gr.Blocks(
        title="Crosspin", analytics_enabled=False, fill_width=True, delete_cache=(3600, UPLOAD_LIFE_S)
    ) as blocks:
        _Page(locator).connect()
    return blocks


def _picture(label: str, name: str) -> gr.Image:
    return gr.Image(label=label, elem_id=name, interactive=False, format="jpeg", height="54vh", buttons=[])


class _Page:
    def __init__(self, locator: Locator) -> None:
        self.locator = locator
        self.visit = gr.State(Visit())
        gr.Markdown("**Crosspin** · click an object on a photo to find it on a satellite image.")
        with gr.Row():
            self.examples = {
                gr.Button(f"Example: {listing.parent.name.replace('-', ' ')}", size="md"): read_cases(listing)[0]
                for listing in sorted(EXAMPLES.glob("*/cases.csv"))
            }
            self.photo_upload = gr.UploadButton("Upload a photo", size="md", elem_id="upload-photo")
            self.map_upload = gr.UploadButton(
                "Upload a satellite image", size="md", file_count="multiple", elem_id="upload-map"
            )
            self.download = gr.DownloadButton("Download GeoJSON", size="md", variant="primary", interactive=False)
        with gr.Row():
            self.photo, self.map = _picture("Photo: click an object", "photo"), _picture("Satellite image", "map")
        self.result = gr.HTML(describe_next_step(START), elem_id="result", padding=False, min_height=70)
        with gr.Row():
            self.backend = gr.Radio(BACKEND_CHOICES, value=locator.backend, label="Backend", scale=6)
            self.view = gr.Radio(
                [("Drone", "drone"), ("Ground", "ground")], value="drone", label="Photo taken from", scale=3
            )
            self.layer = gr.Radio([NO_LAYER], value=NO_LAYER, label="Show why", scale=7)
            self.close_up = gr.Checkbox(label="Zoom to the answer", scale=2)

    def connect(self) -> None:
        locator = self.locator
        for button, case in self.examples.items():

            def load_example(visit: Visit, values: dict, event: gr.EventData, case: Any = case) -> None:
                visit.set_photo(locator, str(case.photo))
                visit.set_reference(locator, [str(case.reference)])

            self._on([button.click], load_example)
        self._on(
            [self.photo_upload.upload],
            lambda visit, values, _: visit.set_photo(locator, values[self.photo_upload]),
            self.photo_upload,
        )
        self._on(
            [self.map_upload.upload],
            lambda visit, values, _: visit.set_reference(locator, values[self.map_upload]),
            self.map_upload,
        )
        self._on([self.photo.select], lambda visit, _, event: visit.set_click(locator, event._data["index"]))
        self._on([self.backend.change, self.view.change], lambda *_: None)
        self._on([self.layer.input, self.close_up.input], None)

    def _on(
        self, triggers: list, change: Callable[[Visit, dict, Any], None] | None, *inputs: gr.components.Component
    ) -> None:
        """Apply `change` to the visit and solve it again; without one, only redraw."""

        def handle(values: dict, event: gr.EventData, progress: gr.Progress = gr.Progress()) -> dict:  # noqa: B008
            visit, backend = values[self.visit], values[self.backend]
            try:
                if change:
                    change(visit, values, event)
                    visit.solve(self.locator, backend, values[self.view], lambda stage, done: progress(done, stage))
                return self._show(visit, values) | ({self.result: self._words(visit)} if change else {})
            except CrosspinError as error:
                return self._show_problem(visit, values, error)

        gr.on(
            triggers,
            handle,
            {self.visit, self.backend, self.view, self.layer, self.close_up, *inputs},
            [self.photo, self.map, self.result, self.layer, self.download],
            show_progress="minimal",
            show_progress_on=self.map,
            trigger_mode="multiple",
            concurrency_id="models",  # One queue, so that a visitor's last click is the last to be answered.
            api_visibility="private",
        )

    def _show(self, visit: Visit, values: dict) -> dict:
        layer = visit.choose_layer(values[self.layer])
        geojson = visit.geojson()
        return {
            self.photo: visit.draw_photo(self.locator, layer),
            self.map: visit.draw_map(self.locator, layer, values[self.close_up]),
            self.layer: gr.update(choices=visit.layer_names, value=layer),
            self.download: gr.update(value=geojson, interactive=geojson is not None),
        }

    def _show_problem(self, visit: Visit, values: dict, error: CrosspinError) -> dict:
        """The old answer goes too: it must not pass for the answer to the new question."""
        visit.location = None
        try:
            shown = self._show(visit, values)
        except CrosspinError:  # The files themselves are damaged, or have expired.
            visit.clear()
            shown = self._show(visit, values)
        return shown | {self.result: describe_problem(str(error))}

    def _words(self, visit: Visit) -> str:
        if visit.location:
            return describe_result(visit.location, self.locator.describe(visit.location.found_by))
        if visit.photo and visit.reference:
            return describe_next_step("Now click an object on the photo.")
        if visit.photo:
            return describe_next_step("Now upload a satellite image. A GeoTIFF gives latitude and longitude.")
        return describe_next_step("Now upload a photo." if visit.reference else START)
