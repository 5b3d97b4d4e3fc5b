"""Writing a GeoTIFF."""

import numpy as np
import rasterio
from rasterio.transform import from_origin


def geotiff_bytes(
    values: np.ndarray, crs: str, top_left: tuple[float, float], pixel_size: float, tags: dict[str, str] | None = None
) -> bytes:
    """North up. `values` is RGB, which is JPEG-compressed; RGBA; or one float band with NaN for no data."""
    height, width, count = values.shape
    options: dict[str, object] = {"crs": crs, "transform": from_origin(*top_left, pixel_size, pixel_size)}
    packings: dict[int, dict[str, object]] = {
        1: {"compress": "deflate", "nodata": np.nan},
        3: {"compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 85, "tiled": True},
        4: {"compress": "deflate", "photometric": "rgb", "alpha": "yes"},
    }
    with rasterio.MemoryFile() as file:
        with file.open("GTiff", width, height, count, dtype=values.dtype, **options, **packings[count]) as dataset:
            dataset.write(np.moveaxis(values, -1, 0))
            dataset.update_tags(**tags or {})
        return file.read()
