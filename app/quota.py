"""How much of the disk uploads may take: so much for all of them, and so much for one visitor's address."""

import shutil
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from crosspin import InputError

# Of the space that would be free without any uploads.
SHARE_FOR_ALL, SHARE_FOR_ONE = 0.75, 0.4
MOST_FOR_ONE_GB = 40
LEAST_CHARGE_BYTES = 64 << 10  # Countless empty files would fill a disk too.
IDLE_S = 1800  # A visitor's upload that has been unused for this long makes way for a new one of theirs.
EARLIER_RUN = ""  # The owner of what was there at the start.


class Quota:
    def __init__(self, root: Path) -> None:
        self._root, self._lock = root, threading.Lock()
        self._files: dict[Path, tuple[str, int]] = {}  # The visitor, and the bytes charged.
        self._stored: Counter[str] = Counter()
        self._arriving: Counter[str] = Counter()

    @contextmanager
    def holding(self, visitor: str, name: str) -> Iterator[Callable[[int], None]]:
        """Yields a function that claims more bytes, or raises. They are given back at the end."""
        claimed = 0

        def claim(size: int) -> None:
            nonlocal claimed
            with self._lock:
                self._make_room(visitor, name, size + LEAST_CHARGE_BYTES * (not claimed))
                self._arriving[visitor] += size
            claimed += size

        try:
            yield claim
        finally:
            with self._lock:
                self._arriving -= Counter({visitor: claimed})

    def record(self, visitor: str, file: Path) -> None:
        with self._lock:
            self._forget(file)
            self._add(visitor, file)

    def recount(self) -> None:
        with self._lock:
            owners = {file: visitor for file, (visitor, _) in self._files.items()}
            self._files, self._stored = {}, Counter()
            for file in self._root.glob("*/*"):
                with suppress(OSError):
                    self._add(owners.get(file, EARLIER_RUN), file)

    def _make_room(self, visitor: str, name: str, size: int) -> None:
        try:
            self._root.mkdir(0o700, parents=True, exist_ok=True)
            room = shutil.disk_usage(self._root).free + self._stored.total()
        except OSError as error:
            raise InputError(f"The server cannot store {name}: {error.strerror}.") from None

        def fits() -> bool:
            own, everyone = (
                self._stored[visitor] + self._arriving[visitor],
                self._stored.total() + self._arriving.total(),
            )
            return (
                own + size <= min(SHARE_FOR_ONE * room, MOST_FOR_ONE_GB << 30)
                and everyone + size <= SHARE_FOR_ALL * room
            )

        for folder in () if fits() or size > SHARE_FOR_ONE * room else self._idle_folders(visitor):
            for file in list(folder.glob("*")):
                self._forget(file)
            shutil.rmtree(folder, ignore_errors=True)
            if fits():
                break
        if not fits():
            raise InputError(f"The server has no room for {name} just now; try later, or use the command.")

    def _idle_folders(self, visitor: str) -> list[Path]:
        """Longest unused first."""
        used = {}
        for folder in {file.parent for file, (owner, _) in self._files.items() if owner in (visitor, EARLIER_RUN)}:
            with suppress(OSError):
                used[folder] = folder.stat().st_mtime
        return sorted((folder for folder in used if time.time() - used[folder] > IDLE_S), key=used.__getitem__)

    def _add(self, visitor: str, file: Path) -> None:
        charge = file.lstat().st_size + LEAST_CHARGE_BYTES
        self._files[file] = visitor, charge
        self._stored[visitor] += charge

    def _forget(self, file: Path) -> None:
        visitor, charge = self._files.pop(file, (EARLIER_RUN, 0))
        self._stored[visitor] -= charge
