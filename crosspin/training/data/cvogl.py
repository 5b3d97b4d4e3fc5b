"""The CVOGL data set as it lies on disk."""

import re
from pathlib import Path

from crosspin.errors import InputError
from crosspin.evaluation.cases import Case
from crosspin.hints import Hints
from crosspin.nets.pickles import load_data_only

# <easting>_<northing>_<side in metres>_<EPSG>, after the tile's centre.
TILE_NAME = re.compile(r"(-?[\d.]+)_(-?[\d.]+)_([\d.]+)_(\d+)")


def _listings(folder: Path, split: str) -> list[Path]:
    """The few-shot lists lie beside the others, with "few" somewhere in their names."""
    few, part = split.startswith("few-shot"), split.removeprefix("few-shot-")
    names = {path: path.stem.lower() for path in folder.glob("*.pth")}
    found = [path for path, name in names.items() if part in name and ("few" in name) == few]
    return sorted(found, key=lambda path: len(path.name))


def has_split(folder: Path, split: str) -> bool:
    return bool(_listings(folder, split))


def read_cvogl(folder: Path, split: str) -> list[Case]:
    """`folder` is CVOGL_DroneAerial or CVOGL_SVI."""
    if not (listings := _listings(folder, split)):
        wanted = f"*_{split.replace('few-shot-', 'fewshot_')}.pth"
        raise InputError(f"{folder} has no {wanted}; give the folder CVOGL_DroneAerial or CVOGL_SVI, or a CSV.")
    view = "ground" if "SVI" in listings[0].name else "drone"
    try:
        return [
            Case(
                str(name),
                folder / "query" / photo,
                folder / "satellite" / tile,
                (float(click[0]), float(click[1])),
                _hints(Path(tile).stem, view),
                true_box=tuple(map(float, box)),
            )
            for name, photo, tile, _, click, box, _, _ in load_data_only(listings[0])
        ]
    except Exception as error:  # A file that is not a pickle can fail in any way.
        raise InputError(f"{listings[0].name} is not a list of CVOGL records.") from error


def _hints(tile: str, view: str) -> Hints:
    if not (parts := TILE_NAME.fullmatch(tile)):
        return Hints(view=view)
    east, north, half = float(parts[1]), float(parts[2]), float(parts[3]) / 2
    return Hints(view=view, crs=f"EPSG:{parts[4]}", bounds=(east - half, north - half, east + half, north + half))
