"""Trained layers over the frozen tokens, which make a place look the same from a drone and from above.

A photo can face any way, so context is gathered only by operations that turning does not change: round blurs,
and dot and cross products of feature gradients. The products tell what lies on which side of what.
"""

from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from crosspin.nets.dinov2 import CHANNELS

SHARPNESS = 25.0  # Turns its cosines into the logits that it was trained with.


@dataclass(frozen=True)
class DescriptorConfig:
    width: int = 128
    hidden: int = 256
    reaches: list[float] = field(default_factory=lambda: [1.0, 2.0, 4.0])  # Each block's Gaussian, in cells.


def _kernels(length: int, reach: float, device: torch.device) -> tuple[Tensor, Tensor]:
    """Matrices that blur, and that differentiate, along one axis; both stay unbiased at the edges."""
    offsets = torch.arange(length, device=device) - torch.arange(length, device=device)[:, None]
    # Cut off, because vanishing weights become denormal numbers, which are slow.
    blur = (-(offsets**2) / (2 * reach**2)).masked_fill(offsets.abs() > 5 * reach, -torch.inf).softmax(1)
    return blur, blur * (offsets - (blur * offsets).sum(1, keepdim=True)) / reach


def _filter(grid: Tensor, down: Tensor, across: Tensor) -> Tensor:
    return (across @ (down @ grid.flatten(2)).view(-1, *grid.shape[2:])).view(grid.shape)


class ContextBlock(nn.Module):
    def __init__(self, width: int, hidden: int, reach: float) -> None:
        super().__init__()
        self.reach = reach
        self.norm, self.pair_up = nn.LayerNorm(width), nn.Linear(width, width, bias=False)
        self.expand, self.reduce = nn.Linear(3 * width, hidden), nn.Linear(hidden, width)
        self.blur_gain = nn.Parameter(torch.full((width,), 0.3))
        nn.init.zeros_(self.reduce.weight)

    def forward(self, grid: Tensor) -> Tensor:
        """Channels last."""
        (blur_y, slope_y), (blur_x, slope_x) = (_kernels(side, self.reach, grid.device) for side in grid.shape[1:3])
        own = self.norm(grid)
        around, paired = _filter(own, blur_y, blur_x), self.pair_up(own)
        ax, bx = _filter(paired, blur_y, slope_x).chunk(2, -1)
        ay, by = _filter(paired, slope_y, blur_x).chunk(2, -1)
        seen = torch.cat([own.to(around.dtype), around, 4 * (ax * bx + ay * by), 4 * (ax * by - ay * bx)], -1)
        return grid + self.blur_gain * around + self.reduce(F.gelu(self.expand(seen)))


class Descriptor(nn.Module):
    def __init__(self, config: DescriptorConfig) -> None:
        super().__init__()
        self.config = config
        self.standardise = nn.BatchNorm2d(CHANNELS, affine=False)
        self.project = nn.Linear(CHANNELS, config.width)
        self.mix = nn.Sequential(nn.Linear(CHANNELS, CHANNELS), nn.GELU(), nn.Linear(CHANNELS, config.width))
        self.cast = nn.Linear(CHANNELS, config.width, bias=False)  # Takes out what the whole picture shares.
        nn.init.zeros_(self.cast.weight)
        self.context = nn.Sequential(*(ContextBlock(config.width, config.hidden, reach) for reach in config.reaches))

    def forward(self, tokens: Tensor) -> Tensor:
        """(batch, 384, rows, columns) to (batch, width, rows, columns), each cell with a mean square of one."""
        grid = self.standardise(tokens).movedim(1, -1)
        grid = self.context(self.project(grid) + self.mix(grid) + self.cast(grid.mean((1, 2), keepdim=True)))
        return F.rms_norm(grid.float(), (self.config.width,)).movedim(-1, 1)
