"""The nine-anchor detection head, its boxes and its loss."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ocgnet.layers import CBR


class AnchorHead(nn.Module):
    anchors: Tensor

    def __init__(self, width: int, anchors: Sequence[Sequence[float]], stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.register_buffer("anchors", torch.tensor(anchors, dtype=torch.float32), persistent=False)
        self.layers = nn.Sequential(CBR(width, width // 2), nn.Conv2d(width // 2, 5 * len(anchors), 1))

    def forward(self, features: Tensor) -> Tensor:
        """(batch, anchors, 5, rows, columns): x, y, width, height and score, all raw."""
        return self.layers(features).float().unflatten(1, (-1, 5))

    def best_boxes(self, raw: Tensor) -> Tensor:
        """The (x1, y1, x2, y2) of the highest score, unclipped."""
        scores = raw[:, :, 4]
        anchor, row, column = torch.unravel_index(scores.flatten(1).argmax(1), scores.shape[1:])
        best = raw[torch.arange(len(raw)), anchor, :, row, column]
        centre = (best[:, :2].sigmoid() + torch.stack([column, row], 1)) * self.stride
        half = best[:, 2:4].exp() * self.anchors[anchor] / 2
        return torch.cat([centre - half, centre + half], 1)

    def loss(self, raw: Tensor, boxes: Tensor, has_box: Tensor) -> dict[str, Tensor]:
        """Squared error of the box, and cross-entropy over all anchors and cells as in the released model.

        Where `has_box` is false only the centre is known, so any anchor is right and the size is free.
        """
        samples = torch.arange(len(raw))
        centre, size = (boxes[:, :2] + boxes[:, 2:]) / 2 / self.stride, (boxes[:, 2:] - boxes[:, :2]).clamp_min(1)
        cell = torch.minimum(centre.long(), torch.tensor(raw.shape[:2:-1], device=raw.device) - 1)
        overlap = torch.minimum(size[:, None], self.anchors).prod(-1)
        anchor = (overlap / (size.prod(-1, keepdim=True) + self.anchors.prod(-1) - overlap)).argmax(1)

        at_cell = raw[samples, :, :, cell[:, 1], cell[:, 0]]
        at_anchor = at_cell[samples, anchor]
        right_score = torch.where(has_box, at_anchor[:, 4], at_cell[..., 4].logsumexp(1))
        centre_error = F.mse_loss(at_anchor[:, :2].sigmoid(), centre - cell, reduction="none").sum(1)
        size_error = F.mse_loss(at_anchor[:, 2:4], (size / self.anchors[anchor]).log(), reduction="none").sum(1)
        return {
            "score": (raw[:, :, 4].flatten(1).logsumexp(1) - right_score).mean(),
            "box": (centre_error + size_error * has_box).mean(),
        }
