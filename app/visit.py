"""One visitor's files, click and answer, and the pictures that show them."""

import os
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from crosspin import InputError, Location, Locator, export, overlay
from crosspin.backends.window import Progress
from crosspin.geo.raster import SIDECARS
from crosspin.geo.reference import Patch
from crosspin.geo.transforms import size_of
from crosspin.hints import NETWORKS, Hints

NO_LAYER = "Answer only"


@dataclass
class Visit:
    photo: Path | None = None
    reference: Path | None = None
    click: tuple[float, float] | None = None
    location: Location | None = None
    photo_view: np.ndarray | None = None
    _map_view: tuple[tuple, Patch] | None = None  # Kept, as reading a large file whole is slow.
    _offered: list[str] = field(default_factory=list)
    _scratch: tempfile.TemporaryDirectory | None = field(default=None, repr=False)  # Removed with the visit.

    def _new_folder(self) -> Path:
        self._scratch = self._scratch or tempfile.TemporaryDirectory(prefix="crosspin-")
        return Path(tempfile.mkdtemp(dir=self._scratch.name))

    def clear(self) -> None:
        self.photo = self.reference = self.click = self.location = self.photo_view = None

    def set_photo(self, locator: Locator, file: str | None) -> None:
        self.photo = self.click = self.location = self.photo_view = None
        if file:
            self.photo_view = overlay.photo_view(locator.open_photo(file)[1])
            self.photo = Path(file)

    def set_reference(self, locator: Locator, files: list[str] | None) -> None:
        """Uploads land in separate folders, and a picture must lie beside its world file and .prj."""
        self.reference = self.location = None
        if not files:
            return
        pictures = [Path(file) for file in files if not file.lower().endswith(SIDECARS)]
        if len(pictures) != 1:
            raise InputError("Upload one satellite image, together with its world file and .prj if it has them.")
        reference = pictures[0]
        if len(files) > 1:
            folder = self._new_folder()
            for file in files:
                shutil.copyfile(file, folder / os.path.basename(file))
            reference = folder / reference.name
        locator.open_reference(reference, Hints())
        self.reference = reference

    def set_click(self, locator: Locator, shown_pixel: list[int]) -> None:
        if self.photo and self.photo_view is not None:
            share = np.clip(np.array(shown_pixel) / size_of(self.photo_view), 0, 1)
            x, y = (share * locator.open_photo(self.photo)[1].size).round(1).tolist()
            self.click = x, y

    def solve(self, locator: Locator, backend: str, view: str, progress: Progress) -> None:
        self.location = None
        if self.photo and self.reference and self.click:
            self.location = locator.locate(
                self.photo, self.click, self.reference, backend=backend, view=view, progress=progress
            )

    @property
    def layer_names(self) -> list[str]:
        evidence = self.location and self.location.evidence
        return [NO_LAYER, *(layer.name for layer in evidence.layers), *evidence.photo_maps] if evidence else [NO_LAYER]

    def choose_layer(self, wanted: str) -> str:
        """The visitor's choice, until other layers are on offer; then a network's last map, which is its reason."""
        offered, self._offered = self._offered, self.layer_names
        if offered == self._offered and wanted in offered:
            return wanted
        if self.location and self.location.evidence and self.location.found_by in NETWORKS:
            return self.location.evidence.layers[-1].name
        return NO_LAYER

    def draw_photo(self, locator: Locator, layer_name: str) -> np.ndarray | None:
        if self.photo is None or self.photo_view is None or self.click is None:
            return self.photo_view
        evidence = self.location and self.location.evidence
        heat = evidence.photo_maps.get(layer_name) if evidence else None
        return overlay.draw_photo(self.photo_view, self.click / locator.open_photo(self.photo)[1].size, heat)

    def draw_map(self, locator: Locator, layer_name: str, close_up: bool) -> np.ndarray | None:
        if self.reference is None:
            return None
        reference = locator.open_reference(self.reference, Hints())[1]
        box = overlay.view_box(reference, self.location, close_up)
        key = (self.reference, *box)
        if self._map_view is None or self._map_view[0] != key:
            self._map_view = key, overlay.map_view(reference, box)
        view = self._map_view[1]
        if not (self.location and self.location.evidence):
            return view.picture
        layer = next((layer for layer in self.location.evidence.layers if layer.name == layer_name), None)
        return overlay.draw_map(view, reference, self.location, layer)

    def geojson(self) -> str | None:
        if self.location is None or self.location.lat is None:
            return None
        path = self._new_folder() / "crosspin.geojson"
        export(self.location, path)
        return str(path)
