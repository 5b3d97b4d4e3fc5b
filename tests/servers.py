"""Starting a server for a test."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager


@contextmanager
def served(command, folder, scratch, **environment):
    """Yields the address. Uploads go under `scratch`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # The models stay where they are, though the cache folder moves.
    from huggingface_hub.constants import HF_HUB_CACHE

    environment |= {"GRADIO_SERVER_PORT": str(port), "XDG_CACHE_HOME": str(scratch), "HF_HUB_CACHE": HF_HUB_CACHE}
    with subprocess.Popen(command, cwd=folder, env=os.environ | environment) as server:
        try:
            for _ in range(600):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0 or server.poll() is not None:
                        break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()
