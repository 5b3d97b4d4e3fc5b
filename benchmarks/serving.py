"""A server for the benchmarks, and its memory (on Linux)."""

import re
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def serve() -> Iterator[tuple[str, int]]:
    """Yields its address and its process number."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen(
        [sys.executable, "-um", "crosspin", "serve", "--port", str(port)], stdout=subprocess.PIPE
    ) as server:
        try:
            assert server.stdout and any(b"Running on" in line for line in server.stdout)
            yield f"http://127.0.0.1:{port}", server.pid
        finally:
            server.terminate()


def memory_gb(process: int, kind: str = "VmRSS") -> float:
    return int(re.findall(rf"{kind}:\s+(\d+)", Path(f"/proc/{process}/status").read_text())[0]) / 1e6
