"""Photos and references, opened once and known by their content."""

from collections.abc import Hashable
from pathlib import Path

from crosspin.hints import Hints
from crosspin.maps.plane import Plane
from crosspin.photos.photo import Photo, read_photo
from crosspin.support.cache import Cache, content_key
from crosspin.support.files import require_file

CACHE_BYTES, OPEN_FILES = 400 << 20, 32


class Inputs:
    """Safe across threads. Each method returns a key for the content, and the content."""

    def __init__(self) -> None:
        self._files = Cache(CACHE_BYTES, OPEN_FILES)

    def open_photo(self, path: str | Path) -> tuple[Hashable, Photo]:
        file = Path(path)
        require_file(file, "photo")
        key = content_key(file)
        return key, self._files.get(("photo", file.name, key), lambda: read_photo(file))

    def open_reference(self, path: str | Path, hints: Hints) -> tuple[Hashable, Plane]:
        # Imported here, so that the benchmark can run without rasterio.
        from crosspin.maps.raster import find_sidecars
        from crosspin.maps.reference import Reference

        file, placement = Path(path), (hints.crs, hints.bounds, hints.metres_per_pixel)
        require_file(file, "reference")
        sidecars = tuple((sidecar.name, content_key(sidecar)) for sidecar in find_sidecars(file))
        key = (content_key(file), sidecars, placement)
        return key, self._files.get((file.absolute(), key), lambda: Reference(file, *placement))
