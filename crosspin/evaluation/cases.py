"""The batch CSV, as spreadsheets save it."""

import csv
import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from crosspin.errors import InputError
from crosspin.hints import TEXT_HINTS, Hints
from crosspin.support.files import require_file

REQUIRED = ("photo", "reference", "click_x", "click_y")
TRUE_POINT = ("true_x", "true_y")
TRUE_BOX = ("true_x1", "true_y1", "true_x2", "true_y2")
KNOWN = {"id", "absent", *REQUIRED, *TRUE_POINT, *TRUE_BOX, *(hint.name for hint in fields(Hints))}
FLAGS = dict.fromkeys(("1", "1.0", "true", "yes", "y"), True) | dict.fromkeys(
    ("", "0", "0.0", "false", "no", "n"), False
)


@dataclass(frozen=True)
class Case:
    """One row. If it could not be understood, `error` says why and only `id` is set."""

    id: str
    photo: Path = Path()
    reference: Path = Path()
    click: tuple[float, float] = (0, 0)
    hints: Hints = field(default_factory=Hints)
    true_point: tuple[float, ...] | None = None
    true_box: tuple[float, ...] | None = None
    absent: bool = False
    error: str = ""


def read_cases(path: Path) -> list[Case]:
    require_file(path, "list of cases")
    try:
        text = path.read_text(encoding="utf-8-sig")
        header, rows, delimiter = _find_table(text, path)
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path.name} is not UTF-8 text in CSV form; save it as 'CSV UTF-8'.") from error
    cases: list[Case] = []
    for line, cells in rows:
        row = _Row(dict(zip(header, cells, strict=False)), delimiter)
        name = row.text("id") or str(len(cases) + 1)
        try:
            if any(cells[len(header) :]):
                raise InputError("there are more values than columns; a decimal comma needs quotes or semicolons.")
            cases.append(row.to_case(name, path.parent))
        except InputError as error:
            cases.append(Case(name, error=f"Line {line}: {error}"))
    if not cases:
        raise InputError(f"{path.name} has a header but no rows.")
    return cases


def _find_table(text: str, path: Path) -> tuple[list[str], list[tuple[int, list[str]]], str]:
    """The header is the first line that has the required columns, under whichever delimiter gives them."""
    closest: set[str] = set()
    for delimiter in ",;\t|":
        rows = _filled_rows(text, delimiter)
        for _, cells in rows:
            header = _column_names(cells)
            closest = max(closest, set(REQUIRED) & set(header), key=len)
            if len(closest) == len(REQUIRED):
                if repeated := sorted(name for name in KNOWN if header.count(name) > 1):
                    raise InputError(f"{path.name} has the column {repeated[0]} twice.")
                return header, [row for row in rows if _column_names(row[1]) != header], delimiter
    missing = ", ".join(name for name in REQUIRED if name not in closest)
    raise InputError(f"{path.name} has no header with the columns {', '.join(REQUIRED)}; it lacks {missing}.")


def _filled_rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        if any(stripped := [cell.strip() for cell in cells]):
            yield reader.line_num, stripped


def _column_names(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.lower()) for cell in cells]


@dataclass(frozen=True)
class _Row:
    cells: dict[str, str]
    delimiter: str

    def text(self, column: str) -> str:
        return self.cells.get(column, "")

    def number(self, column: str) -> float:
        text = self.text(column).replace("\N{MINUS SIGN}", "-")
        # With both a thousands mark and a decimal mark, it is clear which is which.
        if grouped := re.fullmatch(r"-?\d{1,3}(?:([.,'\s])\d{3})+(?!\1)[.,]\d+", text):
            text = text.replace(grouped[1], "")
        # Only pixels run to thousands. Between semicolons the decimal mark is a comma, and elsewhere a point.
        other_mark = "." if self.delimiter == ";" else ","
        if re.search(r"_[xy]\d?$", column) and re.fullmatch(rf"[1-9]\d{{0,2}}[{other_mark}]\d{{3}}", text):
            raise InputError(f"{column} '{text}' is ambiguous; write {text.replace(other_mark, '')} or {text}0.")
        try:
            if math.isfinite(number := float(text.replace(",", "."))):
                return number
        except ValueError:
            pass
        raise InputError(f"{column} '{text}' is not a plain number, such as 1234.5." if text else f"{column} is empty.")

    def numbers(self, columns: tuple[str, ...]) -> tuple[float, ...] | None:
        return tuple(map(self.number, columns)) if any(map(self.text, columns)) else None

    def path(self, column: str, folder: Path) -> Path:
        if not self.text(column):
            raise InputError(f"{column} is empty.")
        return folder / self.text(column).replace("\\", "/")

    def hints(self) -> Hints:
        given: dict[str, Any] = {}
        for hint in fields(Hints):
            if not (text := self.text(hint.name)):
                continue
            if hint.name in TEXT_HINTS:
                given[hint.name] = text.lower() if hint.name == "view" else text
            else:
                given[hint.name] = re.split(r"[\s,]+", text) if hint.metadata["parts"] else self.number(hint.name)
        return Hints(**given)

    def to_case(self, name: str, folder: Path) -> Case:
        absent = FLAGS.get(self.text("absent").lower())
        if absent is None:
            raise InputError(f"absent '{self.text('absent')}' is neither 1 nor 0.")
        photo, reference = self.path("photo", folder), self.path("reference", folder)
        click = self.number("click_x"), self.number("click_y")
        return Case(
            name, photo, reference, click, self.hints(), self.numbers(TRUE_POINT), self.numbers(TRUE_BOX), absent
        )
