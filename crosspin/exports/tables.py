"""CSV and JSON: one row for each result."""

import csv
import io
import json
from collections.abc import Sequence

from crosspin.location import FIELDS, Location


def to_csv(locations: Sequence[Location]) -> str:
    text = io.StringIO()
    text.write("\N{BYTE ORDER MARK}")  # Without it, Excel does not take the file for UTF-8.
    writer = csv.writer(text)
    writer.writerow(FIELDS)
    writer.writerows(map(_inert, location.to_dict().values()) for location in locations)
    return text.getvalue()


def _inert(value: object) -> object:
    """A spreadsheet runs text that starts like a formula; a leading apostrophe keeps it text."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def to_json(locations: Sequence[Location]) -> str:
    return json.dumps([location.to_dict() for location in locations], ensure_ascii=False)
