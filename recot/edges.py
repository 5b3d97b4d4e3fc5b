"""Not in the paper: a step reads the cells around the last step's box, and takes each edge from those it trusts."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recot.boxes import box_iou

REACH = 4  # Cells each way from the box's middle.
HIDDEN = 32
FIRST_AGREEMENT_GAIN = 4.0
LEAST_SIDE = 0.1  # Cells.


class EdgeReader(nn.Module):
    """Every cell proposes a box. Those that agree with the last one show one object, and know its nearest edge best."""

    def __init__(self) -> None:
        super().__init__()
        self.trust = nn.Sequential(nn.Linear(12, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, 4))
        self.agreement_gain = nn.Parameter(torch.tensor(FIRST_AGREEMENT_GAIN))

    def forward(self, last: Tensor, pointed: Tensor, proposed: Tensor) -> Tensor:
        """(batch, tokens, 4) boxes, from the `last` ones, the (batch, tokens, 2) places that the tokens point at,
        and the (batch, rows, columns, 4) boxes that the cells propose. All are in cells.
        """
        along = torch.arange(-REACH, REACH + 1, device=last.device)
        middle, size = (last[..., None, :2] + last[..., None, 2:]) / 2, last[..., None, 2:] - last[..., None, :2]
        limits = along.new_tensor(proposed.shape[2:0:-1]) - 1
        wanted = middle.long().clamp_min(0).minimum(limits) + torch.cartesian_prod(along, along)
        cells = wanted.clamp_min(0).minimum(limits)  # (batch, tokens, neighbours, 2)
        boxes = proposed[torch.arange(len(last))[:, None, None], cells[..., 1], cells[..., 0]]

        seen, centres = boxes.detach(), cells + 0.5
        agreement = box_iou(seen, last[..., None, :]).clamp_min(0.02).log()[..., None]
        holds_point = ((seen[..., :2] <= pointed[..., None, :]) & (pointed[..., None, :] <= seen[..., 2:])).all(
            -1, True
        )
        cues = [
            ((seen - last[..., None, :]) / size.repeat(1, 1, 1, 2)).tanh(),
            ((centres - middle) / size).tanh(),
            size.log().expand_as(centres),
            ((centres - pointed[..., None, :]).abs() / REACH).amax(-1, True),
            (2 * (centres - middle).abs() / (size + 1)).amax(-1, True).clamp_max(2),
            holds_point.float(),
            agreement,
        ]
        logits = self.trust(torch.cat(cues, -1)).float() + self.agreement_gain * agreement
        weights = F.softmax(logits.masked_fill((cells != wanted).any(-1, True), -torch.inf), -2)
        low, high = (weights * boxes).sum(-2).chunk(2, -1)
        return torch.cat([low, high.maximum(low + LEAST_SIDE)], -1)
