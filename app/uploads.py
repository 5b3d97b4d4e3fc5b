"""Visitors' files. Each upload has a folder named by a random token, which only the visitor's browser knows."""

import os
import re
import shutil
import threading
import time
from collections.abc import AsyncIterator
from pathlib import Path

from starlette.concurrency import run_in_threadpool

from crosspin import InputError
from crosspin.support.bundled import EXAMPLES
from crosspin.support.files import replacing

LARGEST_UPLOAD_GB = 16
LIFE_S, SWEEP_S = 12 * 3600, 600
EXAMPLE = "example-"


class Uploads:
    def __init__(self, root: Path | None = None) -> None:
        self._root = root or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "crosspin", "uploads")

    def path(self, token: str, name: str) -> Path:
        """The file, which then lives for longer."""
        examples = {EXAMPLE + folder.name: folder for folder in EXAMPLES.iterdir()}
        path = examples[token] / _plain(name) if token in examples else self._new_path(token, name)
        if not os.path.isfile(path):
            raise InputError(f"{name} is no longer on the server; open it again.")
        if token not in examples:
            os.utime(path.parent)
        return path

    def _new_path(self, token: str, name: str) -> Path:
        if not re.fullmatch("[0-9a-f]{32}", token):
            raise InputError("That is not one of your uploads.")
        return self._root / token / _plain(name)

    async def receive(self, token: str, name: str, size: int, chunks: AsyncIterator[bytes]) -> None:
        path = self._new_path(token, name)
        self._root.mkdir(0o700, parents=True, exist_ok=True)
        if size > LARGEST_UPLOAD_GB << 30:
            raise InputError(f"{name} is larger than the page's limit of {LARGEST_UPLOAD_GB} GB; use the command.")
        if size > 0.8 * shutil.disk_usage(self._root).free:
            raise InputError(f"The server has no room for {name}.")
        with replacing(path) as scratch, scratch.open("wb") as file:
            async for chunk in chunks:
                await run_in_threadpool(file.write, chunk)
                if file.tell() > size:
                    raise InputError(f"{name} is larger than was announced.")

    def sweep(self) -> None:
        for folder in self._root.glob("[0-9a-f]" * 32):
            if os.path.isdir(folder) and time.time() - folder.stat().st_mtime > LIFE_S:
                shutil.rmtree(folder, ignore_errors=True)

    def keep_sweeping(self) -> None:
        def sweep_for_ever() -> None:
            while True:
                self.sweep()
                time.sleep(SWEEP_S)

        threading.Thread(target=sweep_for_ever, daemon=True).start()


def _plain(name: str) -> str:
    if not name.strip(". ") or "\0" in name or "\\" in name or Path(name).name != name:
        raise InputError(f"'{name}' cannot be used as a file name.")
    return name
