"""Corrects the Markov model of a click's ray, by what the photo and the map show along it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from crosspin.nets.refiner import WIDTH as DESCRIPTOR_WIDTH

CUES, WIDTH = 14, 24
DILATIONS = (1, 2, 4, 1)
MASKED_LOGIT = -60
LOG_CHANCE_SCALE = 4  # Log-chances are divided by this, to be cues of the usual size.


class ProfileHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cues = nn.Conv2d(CUES, WIDTH, 1)
        self.seen, self.mapped = (nn.Conv1d(DESCRIPTOR_WIDTH, WIDTH, 3, padding=1) for _ in range(2))
        self.blocks = nn.ModuleList(nn.Conv2d(WIDTH, WIDTH, 3, 1, dilation, dilation) for dilation in DILATIONS)
        self.across_rises = nn.Conv1d(WIDTH, WIDTH, 1)
        self.out = nn.Conv2d(WIDTH, 2, 1)
        self.trust = nn.Parameter(torch.tensor(0.8))
        nn.init.zeros_(self.out.weight)

    def forward(self, cues: Tensor, seen: Tensor, mapped: Tensor, inside: Tensor) -> Tensor:
        """(batch, rows, 2, rises): each row's log-chances of being a surface or a wall at each rise.

        `cues` is (batch, 14, rows, rises), and its first two are the model's own log-chances. `seen` is
        (batch, 48, rows) and `mapped` (batch, 48, rows + rises - 1). `inside` is false on a batch's padding.
        """
        rows, rises = cues.shape[2:]
        seen, mapped = (F.dropout(values, 0.15, self.training) for values in (seen, mapped))
        # Row r at rise d shows the map's row r - d, here shifted to start at 0.
        places = torch.arange(rows, device=cues.device)[:, None] - torch.arange(rises, device=cues.device) + rises - 1
        grid = self.cues(cues) + self.seen(seen)[..., None] + self.mapped(mapped)[..., places]
        grid, mask = grid.contiguous(memory_format=torch.channels_last), inside[:, None]
        for number, block in enumerate(self.blocks):
            active = F.relu(grid) * mask
            grid = grid + block(active)
            if number == 1:
                grid = grid + self.across_rises(active.amax(3))[..., None]
        logits = (self.out(F.relu(grid)).float() + self.trust * LOG_CHANCE_SCALE * cues[:, :2]).where(
            mask, MASKED_LOGIT
        )
        return logits.transpose(1, 2).flatten(2).log_softmax(2).unflatten(2, (2, rises))
