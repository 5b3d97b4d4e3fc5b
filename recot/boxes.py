"""Overlaps of boxes, which are (x1, y1, x2, y2)."""

import torch
from torch import Tensor


def box_iou(first: Tensor, second: Tensor) -> Tensor:
    overlap, union, _ = _areas(first, second)
    return overlap / union


def generalised_iou(first: Tensor, second: Tensor) -> Tensor:
    overlap, union, hull = _areas(first, second)
    return overlap / union - (hull - union) / hull


def _areas(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low, high = torch.minimum(first, second), torch.maximum(first, second)
    overlap = (low[..., 2:] - high[..., :2]).clamp_min(0).prod(-1)
    union = (first[..., 2:] - first[..., :2]).prod(-1) + (second[..., 2:] - second[..., :2]).prod(-1) - overlap
    return overlap, union, (high[..., 2:] - low[..., :2]).prod(-1)
