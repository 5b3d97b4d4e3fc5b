"""A click as a one-channel picture."""

import math

import torch
from torch import Tensor


def gaussian_map(clicks: Tensor, height: int, width: int, sigma: float) -> Tensor:
    """Gaussian kernel transfer (GKT); `sigma` is a share of the photo's diagonal."""
    return torch.exp(-_distances(clicks, height, width).square() / (2 * sigma**2))


def distance_map(clicks: Tensor, height: int, width: int) -> Tensor:
    """DetGeo's map, which GKT replaces."""
    return (1 - _distances(clicks, height, width)).square()


def _distances(clicks: Tensor, height: int, width: int) -> Tensor:
    """(batch, 2) clicks to (batch, 1, height, width) distances from the clicked pixel, in diagonals."""
    x, y = clicks.floor()[:, None, None, None].unbind(-1)
    across = torch.arange(width, device=clicks.device) - x
    down = torch.arange(height, device=clicks.device)[:, None] - y
    return torch.hypot(across, down) / math.hypot(height, width)
