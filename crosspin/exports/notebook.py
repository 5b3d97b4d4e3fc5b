"""A result as a notebook shows it."""

import base64
import html
from contextlib import suppress

from crosspin.errors import CrosspinError
from crosspin.location import Location


def to_html(location: Location) -> str:
    """Its figure, if its evidence and its files are still there, and its fields."""
    figure = ""
    if location.evidence and location.sources:
        from crosspin.exports.pictures import to_picture  # Slow to import.

        with suppress(CrosspinError):
            encoded = base64.b64encode(to_picture([location], ".png", None)).decode()
            figure = f'<img alt="The photo and the map" style="max-width: 100%" src="data:image/png;base64,{encoded}">'
    rows = "".join(
        f'<tr><th style="text-align: left">{name}</th><td style="text-align: left">{html.escape(str(value))}</td></tr>'
        for name, value in location.to_dict().items()
        if value not in (None, "")
    )
    return f"<div>{figure}<table>{rows}</table></div>"
