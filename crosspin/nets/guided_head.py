"""Not in OCGNet's paper: a head whose one anchor for each cell is a box that is proposed from outside."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from crosspin.nets.boxes import cell_centres, to_boxes
from ocgnet.layers import CBR


class GuidedHead(nn.Module):
    def __init__(self, width: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.mix, self.out = CBR(width, width // 2), nn.Conv2d(width // 2, 5, 1)
        nn.init.zeros_(self.out.weight)
        # The attention is rescaled for each tile, which hides how good its best match is.
        self.log_sharpness = nn.Parameter(torch.tensor(math.log(15)))

    def forward(self, features: Tensor, cosine: Tensor, proposals: Tensor) -> Tensor:
        """(batch, 1, 5, rows, columns): the box terms and the score."""
        given = torch.cat([proposals, self.log_sharpness.exp() * cosine[:, None]], 1)
        return (given + self.out(self.mix(features)).float())[:, None]

    def best_boxes(self, raw: Tensor) -> Tensor:
        return to_boxes(raw[:, 0, :4])[torch.arange(len(raw)), raw[:, 0, 4].flatten(1).argmax(1)] * self.stride

    def loss(self, raw: Tensor, boxes: Tensor, has_box: Tensor, wanted: Tensor) -> dict[str, Tensor]:
        """`wanted` is (batch, cells) log-probabilities of the cell that should score."""
        centre, half = (boxes[:, None, :2] + boxes[:, None, 2:]) / 2, (boxes[:, None, 2:] - boxes[:, None, :2]) / 2
        centre, half = centre / self.stride, half.clamp_min(1) / self.stride
        offsets, log_halves = raw[:, 0, :4].flatten(2).mT.chunk(2, -1)  # Each (batch, cells, 2).
        errors = torch.cat([(cell_centres(raw) + offsets - centre) / half, log_halves - half.log()], -1)
        near = wanted.topk(min(3, wanted.shape[1]))
        errors = errors.take_along_dim(near.indices[..., None], 1).abs().clamp_max(2).sum(-1)
        return {
            "score": F.cross_entropy(raw[:, 0, 4].flatten(1), wanted.exp()),
            "box": ((errors * near.values.softmax(1)).sum(1) * has_box).mean() / 2,
        }
