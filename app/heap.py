"""Giving freed memory back. glibc keeps it, in a heap for each thread, so a server would grow with every new pair."""

import ctypes
import platform
import threading

M_ARENA_MAX = -8  # Of mallopt.
QUIET_S = 0.2


class HeapTrimmer:
    """Does nothing where the C library is another."""

    def __init__(self) -> None:
        self._wanted = threading.Event()

    def start(self) -> None:
        if platform.libc_ver()[0] == "glibc":
            libc = ctypes.CDLL(None)
            libc.mallopt(M_ARENA_MAX, 1)
            threading.Thread(target=self._trim_for_ever, args=(libc,), daemon=True).start()

    def trim_soon(self) -> None:
        """In the background, so that the answer is sent first."""
        self._wanted.set()

    def _trim_for_ever(self, libc: ctypes.CDLL) -> None:
        while self._wanted.wait():
            threading.Event().wait(QUIET_S)
            self._wanted.clear()
            libc.malloc_trim(0)
