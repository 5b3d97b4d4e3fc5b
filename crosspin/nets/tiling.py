"""Covering a large grid with overlapping tiles."""

from collections.abc import Callable
from itertools import product

import numpy as np
import torch
from torch import Tensor


def tiles(rows: int, columns: int, largest: int, overlap: int) -> list[tuple[slice, slice]]:
    """As few tiles as will do, all of one size."""
    return list(product(spans(rows, largest, overlap), spans(columns, largest, overlap)))


def spans(length: int, largest: int, overlap: int) -> list[slice]:
    count = max(1, -(-(length - overlap) // (largest - overlap)))
    size = -(-(length + (count - 1) * overlap) // count)
    return [slice(start, start + size) for start in np.linspace(0, length - size, count).round().astype(int).tolist()]


def enlarge(span: slice, factor: int) -> slice:
    return slice(span.start * factor, span.stop * factor)


def blend(
    parts: list[tuple[slice, slice]],
    compute: Callable[[slice, slice], Tensor],
    progress: Callable[[float], None] = lambda done: None,
) -> Tensor:
    """Join the (..., rows, columns) results of all tiles in float32, fading each towards its edges."""
    total = weights = torch.empty(0)
    for index, (down, across) in enumerate(parts):
        progress(index / len(parts))
        values = compute(down, across)
        if index == 0:
            shape = parts[-1][0].stop, parts[-1][1].stop
            total, weights = (torch.zeros(*lead, *shape, device=values.device) for lead in (values.shape[:-2], ()))
        fade = torch.outer(_fade(down), _fade(across)).to(values.device)
        total[..., down, across] += values * fade
        weights[down, across] += fade
    return total.div_(weights)


def _fade(span: slice) -> Tensor:
    rising = torch.arange(1.0, span.stop - span.start + 1)
    return torch.minimum(rising, rising.flip(0))
