"""Layout votes: how well the click's surroundings fit each reference cell, under the best turn and scale.

A descriptor says what lies at a place and around it. This also asks that the things around it lie in the same order.
"""

import math
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from crosspin.nets.descriptor import SHARPNESS
from crosspin.nets.odds import robust_log_odds_

RINGS = ((0.0, 1), (2.0, 6), (4.0, 10), (6.5, 12))  # Radius in photo cells, and points.
TURNS = 24
SCALES = (0.36, 0.48, 0.63, 0.83, 1.1, 1.45)  # Reference cells for each photo cell.
TEMPERING = 0.7
MARGIN = math.ceil(RINGS[-1][0] * SCALES[-1])


@cache
def _pattern() -> tuple[Tensor, Tensor]:
    """(points, 2) offsets in the photo, and (points, poses, 2) whole-cell offsets that they become in the reference."""
    with torch.inference_mode(False):
        points = torch.cat([radius * _around(count) for radius, count in RINGS])
        poses = torch.outer(torch.tensor(SCALES), _around(TURNS)).flatten()
        return torch.view_as_real(points), torch.view_as_real(torch.outer(points, poses)).round().long()


def _around(count: int) -> Tensor:
    return torch.exp(2j * torch.pi * torch.arange(count) / count)


@torch.no_grad()
def layout_votes(photo: Tensor, reference: Tensor, clicks: Tensor) -> Tensor:
    """(batch, rows, columns) mean log-likelihood ratios, from descriptor grids and (batch, 2) clicks in cells."""
    offsets, shifts = (values.to(photo.device) for values in _pattern())
    rows, columns = reference.shape[-2:]
    spots = 2 * (clicks[:, None] + offsets) / clicks.new_tensor(photo.shape[:1:-1]) - 1
    seen = (spots.abs() <= 1).all(-1)
    described = F.grid_sample(photo.float(), spots[:, None], padding_mode="border", align_corners=False)[:, :, 0]
    cosines = (F.normalize(described, dim=1).mT @ F.normalize(reference, dim=1).flatten(2)).float()
    odds = ((TEMPERING * SHARPNESS * cosines).softmax(-1) * rows * columns).unflatten(-1, (rows, columns))
    # Tilt and height move the outer points a little.
    odds[:, 1:] = (odds[:, 1:] + F.avg_pool2d(odds[:, 1:], 3, 1, 1)) / 2
    beliefs = F.pad(robust_log_odds_(odds), (MARGIN,) * 4, value=math.log(0.6)) * seen[..., None, None]

    # In a flattened grid, a shifted copy is one run of memory.
    width = columns + 2 * MARGIN
    runs = F.pad(beliefs.flatten(2), (0, 2 * MARGIN)).unfold(2, rows * width, 1)
    starts = (shifts[..., 1] + MARGIN) * width + shifts[..., 0] + MARGIN
    votes = []
    for sample_runs in runs:
        total = sample_runs[0].index_select(0, starts[0])
        for point_runs, point_starts in zip(sample_runs[1:], starts[1:], strict=True):
            total += point_runs.index_select(0, point_starts)
        votes.append(total.amax(0))
    return torch.stack(votes).unflatten(1, (rows, width))[..., :columns] / seen.sum(1)[:, None, None]
