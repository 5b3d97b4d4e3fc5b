"""Reading a safetensors file."""

from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor

from crosspin.support.files import Utf8Alias


def read_tensors(path: Path) -> dict[str, Tensor]:
    alias = Utf8Alias(path)
    return load_file(alias.path)
