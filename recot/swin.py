"""Swin-T without its classifier, under timm's parameter names, for pictures of any size."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

WINDOW = 7


def _partition(grid: Tensor) -> Tensor:
    """(batch, rows, columns, channels) to (batch, windows, 49, channels)."""
    windows = grid.unflatten(2, (-1, WINDOW)).unflatten(1, (-1, WINDOW)).transpose(2, 3)
    return windows.flatten(3, 4).flatten(1, 2)


class WindowAttention(nn.Module):
    offsets: Tensor

    def __init__(self, width: int, shift: int) -> None:
        super().__init__()
        self.heads, self.shift = width // 32, shift
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.relative_position_bias_table = nn.Parameter(torch.zeros((2 * WINDOW - 1) ** 2, self.heads))
        cells = torch.cartesian_prod(torch.arange(WINDOW), torch.arange(WINDOW))
        down, across = (cells[:, None] - cells + WINDOW - 1).unbind(-1)
        self.register_buffer("offsets", down * (2 * WINDOW - 1) + across, persistent=False)

    def forward(self, grid: Tensor) -> Tensor:
        batch, rows, columns, width = grid.shape
        shift = self.shift if min(rows, columns) > WINDOW else 0
        padded = F.pad(grid, (0, 0, 0, -columns % WINDOW, 0, -rows % WINDOW)).roll((-shift, -shift), (1, 2))
        # Cells that the roll brought together from opposite edges must not see each other.
        down, across = (torch.arange(side, device=grid.device) >= side - shift for side in padded.shape[1:3])
        region = _partition((2 * down[:, None] + across)[None, ..., None])[0]
        bias = self.relative_position_bias_table[self.offsets].permute(2, 0, 1) - 100.0 * (region != region.mT)[:, None]

        query, key, value = self.qkv(_partition(padded)).unflatten(-1, (3, self.heads, -1)).permute(3, 0, 1, 4, 2, 5)
        read = self.proj(F.scaled_dot_product_attention(query, key, value, bias.to(query)).transpose(2, 3).flatten(3))
        read = read.view(batch, len(down) // WINDOW, -1, WINDOW, WINDOW, width).transpose(2, 3).reshape(padded.shape)
        return read.roll((shift, shift), (1, 2))[:, :rows, :columns]


class Block(nn.Module):
    def __init__(self, width: int, shift: int) -> None:
        super().__init__()
        self.norm1, self.attn, self.norm2 = nn.LayerNorm(width), WindowAttention(width, shift), nn.LayerNorm(width)
        self.mlp = nn.ModuleDict({"fc1": nn.Linear(width, 4 * width), "fc2": nn.Linear(4 * width, width)})

    def forward(self, grid: Tensor) -> Tensor:
        grid = grid + self.attn(self.norm1(grid))
        return grid + self.mlp["fc2"](F.gelu(self.mlp["fc1"](self.norm2(grid))))


class PatchMerging(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.reduction = nn.LayerNorm(2 * width), nn.Linear(2 * width, width, bias=False)

    def forward(self, grid: Tensor) -> Tensor:
        quads = grid.unflatten(2, (-1, 2)).unflatten(1, (-1, 2)).permute(0, 1, 3, 4, 2, 5).flatten(3)
        return self.reduction(self.norm(quads))


class Stage(nn.Module):
    def __init__(self, width: int, depth: int, merge: bool) -> None:
        super().__init__()
        self.downsample = PatchMerging(width) if merge else nn.Identity()
        self.blocks = nn.Sequential(*(Block(width, index % 2 * (WINDOW // 2)) for index in range(depth)))

    def forward(self, grid: Tensor) -> Tensor:
        return self.blocks(self.downsample(grid))


class SwinTiny(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, 96, 4, 4), "norm": nn.LayerNorm(96)})
        self.layers = nn.ModuleList(Stage(96 << index, depth, index > 0) for index, depth in enumerate((2, 2, 6, 2)))
        self.norm = nn.LayerNorm(768)

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """Features at strides 16 and 32, channels first, of pictures whose sides are a multiple of 32."""
        grid = self.patch_embed["norm"](self.patch_embed["proj"](pictures).movedim(1, -1))
        for stage in self.layers:
            stride_16, grid = grid, stage(grid)
        return stride_16.movedim(-1, 1), self.norm(grid).movedim(-1, 1)
