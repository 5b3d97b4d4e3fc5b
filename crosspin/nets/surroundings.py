"""A rotation-aware encoding: each cell's features say what lies around it, and on which side.

On the map this is one dilated convolution. On the photo its kernel is turned, scaled and foreshortened to match.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SIDE, APART = 5, 2  # The kernel's points each way, and the map cells between them.
NARROW = 32  # Channels that are taken from each point.


class Surroundings(nn.Module):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.narrow = nn.Sequential(nn.Conv2d(channels, channels, 1), nn.GELU(), nn.Conv2d(channels, NARROW, 1))
        self.own = nn.Conv2d(channels, width, 1, bias=False)
        self.around = nn.Conv2d(NARROW, width, SIDE, 1, APART * (SIDE // 2), APART, bias=False)
        self.shortcut = nn.Conv2d(channels, NARROW, 1, bias=False)

    def forward(self, described: Tensor) -> Tensor:
        """Of a map: (batch, channels, rows, columns) to (batch, width, rows, columns)."""
        return _scaled(self.own(described) + self.around(self._narrowed(described)))

    def posed(self, described: Tensor, points: Tensor, steps: Tensor) -> Tensor:
        """Of a photo: (batch, width, count), at (batch, count, 2) points in cells.

        `steps` is (batch, count, 2, 2), and takes an offset in the map's cells to one in the photo's.
        """
        along = APART * (torch.arange(SIDE, device=points.device) - SIDE // 2.0)
        offsets = torch.cartesian_prod(along, along).flip(-1)  # (x, y), in the kernel's reading order.
        spots = points[:, :, None] + (steps[:, :, None] * offsets[:, None]).sum(-1)  # (batch, count, points, 2)
        around = _sample(self._narrowed(described), spots).transpose(1, 2).flatten(2)  # (batch, count, 32 x points)
        own = _sample(self.own(described), points[:, :, None])[..., 0]
        return _scaled(own + F.linear(around, self.around.weight.flatten(1)).mT)

    def _narrowed(self, described: Tensor) -> Tensor:
        return self.shortcut(described) + self.narrow(described)


def _sample(grid: Tensor, spots: Tensor) -> Tensor:
    """Zero beyond the edges, as in the convolution."""
    return F.grid_sample(grid.float(), 2 * spots / spots.new_tensor(grid.shape[:1:-1]) - 1, align_corners=False)


def _scaled(features: Tensor) -> Tensor:
    return F.normalize(features.float(), dim=1) * features.shape[1] ** 0.5
