"""Checking files before they are read, and writing them so that a failure never leaves half of one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from crosspin.errors import InputError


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


def require_file(path: Path, role: str) -> None:
    if not os.path.isfile(path):
        raise InputError(f"The {role} {path} {'is a folder' if os.path.isdir(path) else 'does not exist'}.")
    if not os.access(path, os.R_OK):
        raise InputError(f"There is no permission to read the {role} {path}.")
    if path.stat().st_size == 0:
        raise InputError(f"The {role} {path.name} is an empty file.")
