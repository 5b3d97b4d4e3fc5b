"""Reading `torch.save` files without running any code that they hold."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch


def load_data_only(path: Path) -> Any:
    """Tensors, plain containers and NumPy numbers. Anything else raises."""
    rebuilders = np.float64(0).__reduce__()[0], np.zeros(0).__reduce__()[0]
    allowed: list[Any] = [np.dtype, np.ndarray, *{type(np.dtype(code)) for code in "?bBhiqlefd"}]
    for module in ("numpy.core.multiarray", "numpy._core.multiarray"):  # As NumPy 1 and NumPy 2 name it.
        allowed += zip(rebuilders, (f"{module}.scalar", f"{module}._reconstruct"), strict=True)
    with torch.serialization.safe_globals(allowed), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Notes on pickle protocols would precede our one-line error.
        return torch.load(path, map_location="cpu", weights_only=True)
