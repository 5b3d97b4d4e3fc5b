"""Checking files before they are read, and writing them so that a failure never leaves half of one."""

import hashlib
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from crosspin.errors import InputError

DIGESTED_BYTES = 64 << 20


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block succeeds."""
    scratch = path.with_name(f".{path.stem}.{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        os.replace(scratch, path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if scratch.exists():
            scratch.unlink()


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder whose content moves to `path`, which must be new or empty, once the block succeeds."""
    try:
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise InputError(f"{path} already exists; name a new folder, or an empty one.")
        with tempfile.TemporaryDirectory() as scratch:
            yield Path(scratch)
            path.mkdir(parents=True, exist_ok=True)
            for made in Path(scratch).iterdir():
                shutil.move(made, path)
    except OSError as error:
        raise InputError(f"Cannot make the new folder {path}: {error.strerror or error}.") from error


def require_file(path: Path, role: str) -> None:
    if not os.path.isfile(path):
        raise InputError(f"The {role} {path} {'is a folder' if os.path.isdir(path) else 'does not exist'}.")
    if not os.access(path, os.R_OK):
        raise InputError(f"There is no permission to read the {role} {path}.")
    if path.stat().st_size == 0:
        raise InputError(f"The {role} {path.name} is an empty file.")


def digest(path: Path) -> str:
    """Names a file's content. Of a very large file, only the size and the start count."""
    with path.open("rb") as file:
        start = file.read(DIGESTED_BYTES)
    rest = str(path.stat().st_size).encode() * (len(start) == DIGESTED_BYTES)
    return hashlib.sha256(start + rest).hexdigest()[:16]
