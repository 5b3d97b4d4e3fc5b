"""Boxes on a grid of cells. A box is (x1, y1, x2, y2)."""

import torch
from torch import Tensor


def cell_centres(grid: Tensor) -> Tensor:
    """(cells, 2): the (x, y) of each cell of a (..., rows, columns) grid, in reading order."""
    down, across = (torch.arange(side, device=grid.device) + 0.5 for side in grid.shape[-2:])
    return torch.cartesian_prod(down, across).flip(-1)


def to_boxes(terms: Tensor) -> Tensor:
    """(batch, cells, 4) boxes, from (batch, 4, rows, columns) terms: from cell to centre, and log of half the size."""
    offset, log_half = terms.flatten(2).mT.chunk(2, -1)
    centre = cell_centres(terms) + offset
    return torch.cat([centre - log_half.exp(), centre + log_half.exp()], -1)


def box_iou(first: Tensor, second: Tensor) -> Tensor:
    sides = torch.minimum(first[..., 2:], second[..., 2:]) - torch.maximum(first[..., :2], second[..., :2])
    overlap, (one, other) = (
        sides.clamp_min(0).prod(-1),
        ((box[..., 2:] - box[..., :2]).prod(-1) for box in (first, second)),
    )
    return overlap / (one + other - overlap)
