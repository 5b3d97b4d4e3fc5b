"""Attention blocks and position codes. Sequences are (batch, length, width)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Attention(nn.Module):
    """Residual multi-head attention with normalised inputs. It starts as the identity."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm_reader, self.norm_source = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        nn.init.zeros_(self.out.weight)
        nn.init.zeros_(self.out.bias)

    def _split(self, sequence: Tensor) -> Tensor:
        return sequence.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def memorise(self, source: Tensor, position: Tensor | float = 0.0) -> tuple[Tensor, Tensor]:
        """Keys and values, which can be read many times."""
        source = self.norm_source(source)
        return self._split(self.key(source + position)), self._split(self.value(source))

    def forward(
        self, reader: Tensor, memory: tuple[Tensor, Tensor], position: Tensor | float = 0.0, bias: Tensor | None = None
    ) -> Tensor:
        query = self._split(self.query(self.norm_reader(reader) + position))
        read = F.scaled_dot_product_attention(query, *memory, attn_mask=bias)
        return reader + self.out(read.transpose(1, 2).flatten(2))

    def attend_to_self(self, sequence: Tensor, position: Tensor) -> Tensor:
        return self(sequence, self.memorise(sequence, position), position)


class FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.norm, self.expand, self.reduce = nn.LayerNorm(width), nn.Linear(width, hidden), nn.Linear(hidden, width)
        nn.init.zeros_(self.reduce.weight)
        nn.init.zeros_(self.reduce.bias)

    def forward(self, sequence: Tensor) -> Tensor:
        return sequence + self.reduce(F.gelu(self.expand(self.norm(sequence))))


class TokenPool(nn.Module):
    """The softmax-weighted mean of tokens."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weigh = nn.Linear(width, 1, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        return (self.weigh(tokens).softmax(1) * tokens).sum(1, keepdim=True)


def cell_centres(grid: Tensor) -> Tensor:
    """The (x, y), in cells, of each cell of a (..., rows, columns) grid, in reading order."""
    down, across = (torch.arange(side, device=grid.device) + 0.5 for side in grid.shape[-2:])
    return torch.cartesian_prod(down, across).flip(-1)


def position_code(grid: Tensor) -> Tensor:
    """DETR's sine code for each cell of a (batch, width, rows, columns) grid."""
    _, width, rows, columns = grid.shape
    centres = cell_centres(grid)
    frequencies = 2 * torch.pi * 10000 ** -torch.linspace(0, 1, width // 4, device=grid.device)
    angles = ((centres / centres.new_tensor([columns, rows]))[..., None] * frequencies).flatten(1)
    return torch.cat([angles.sin(), angles.cos()], 1)


def to_sequence(grid: Tensor) -> Tensor:
    return grid.flatten(2).mT


def to_grid(sequence: Tensor, like: Tensor) -> Tensor:
    return sequence.mT.unflatten(2, like.shape[-2:])
