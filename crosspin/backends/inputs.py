"""Photos and references, opened once and known by their content."""

from pathlib import Path

from crosspin.hints import Hints
from crosspin.maps.reference import Reference
from crosspin.photos.photo import Photo, read_photo
from crosspin.support.cache import Cache
from crosspin.support.files import require_file
from crosspin.support.identity import content_key

CACHE_BYTES, OPEN_FILES = 150 << 20, 32


class Inputs:
    """Safe across threads."""

    def __init__(self) -> None:
        self._files = Cache(CACHE_BYTES, OPEN_FILES)

    def open_photo(self, path: str | Path) -> tuple[str, Photo]:
        """A key for its content, and the photo."""
        file = Path(path)
        require_file(file, "photo")
        key = content_key(file)
        return key, self._files.get(("photo", file.name, key), lambda: read_photo(file))

    def open_reference(self, path: str | Path, hints: Hints) -> Reference:
        # Imported here, so that the benchmark can run without rasterio.
        from crosspin.maps.file import FileReference, map_identity
        from crosspin.maps.raster import Raster

        raster = Raster(Path(path))
        key = raster.path.absolute(), map_identity(raster, hints.placement)
        return self._files.get(key, lambda: FileReference(raster, hints.placement))
