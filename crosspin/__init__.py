"""Click an object on a photo; find it on a satellite image."""

from typing import TYPE_CHECKING

from crosspin.errors import CheckpointError, CrosspinError, InputError
from crosspin.exports import export
from crosspin.exports.points import read_points
from crosspin.location import Location

if TYPE_CHECKING:
    from crosspin.locator import Locator

__all__ = ["CheckpointError", "CrosspinError", "InputError", "Location", "Locator", "export", "read_points"]


def __getattr__(name: str) -> type:
    # Imported on first use, so that training and `--help` need no rasterio.
    if name == "Locator":
        from crosspin.locator import Locator

        return Locator
    raise AttributeError(f"module 'crosspin' has no attribute '{name}'")
