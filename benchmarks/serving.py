"""A server for the benchmarks, and its memory (on Linux)."""

import os
import re
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub.constants import HF_HUB_CACHE


@contextmanager
def serve() -> Iterator[tuple[str, int]]:
    """Yields its address and its process number."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-um", "crosspin", "serve", "--port", str(port)]
    with (
        tempfile.TemporaryDirectory() as uploads,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, env=os.environ | {"XDG_CACHE_HOME": uploads, "HF_HUB_CACHE": HF_HUB_CACHE}
        ) as server,
    ):
        try:
            assert server.stdout and any(b"Running on" in line for line in server.stdout)
            yield f"http://127.0.0.1:{port}", server.pid
        finally:
            server.terminate()


def memory_gb(process: int, kind: str = "VmRSS") -> float:
    return int(re.findall(rf"{kind}:\s+(\d+)", Path(f"/proc/{process}/status").read_text())[0]) / 1e6
