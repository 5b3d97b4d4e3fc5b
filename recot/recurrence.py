"""The weight-shared step: tokens read the fixed reference again, and predict again."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recot.config import ReCOTConfig
from recot.edges import EdgeReader
from recot.layers import Attention, FeedForward, TokenPool, cell_centres, position_code, to_sequence


@dataclass(frozen=True)
class Steps:
    """What every step predicted. Each token points at reference cells, and its box is relative to a cell."""

    pointers: Tensor  # (batch, steps, tokens, cells): log-probabilities.
    token_terms: Tensor  # (batch, steps, tokens, 5): the token's part of x, y, log width, log height; its score.
    cell_terms: Tensor  # (batch, cells, 4): the cell's part of the same four.
    responses: Tensor  # (batch, steps, rows, columns): logits.
    stride: int
    edge_reader: EdgeReader | None = None

    def boxes_at(self, cells: Tensor) -> Tensor:
        """Each token's (x1, y1, x2, y2) in reference pixels, at the given (batch, steps, tokens) cells."""
        terms, places = self.cell_terms[torch.arange(len(cells))[:, None, None], cells], cell_centres(self.responses)
        if self.edge_reader is None:
            return _boxes(places[cells], terms + self.token_terms[..., :4]) * self.stride
        proposed = _boxes(places, self.cell_terms).unflatten(1, self.responses.shape[2:])
        boxes: list[Tensor] = []
        for pointed, fresh, change in zip(
            places[cells].unbind(1), _boxes(places[cells], terms).unbind(1), self.token_terms.unbind(1), strict=True
        ):
            if boxes:  # A token that has turned to another object starts from that cell's box.
                last = boxes[-1].detach()
                stays = ((pointed > last[..., :2] - 1) & (pointed < last[..., 2:] + 1)).all(-1, keepdim=True)
                fresh = self.edge_reader(torch.where(stays, last, fresh.detach()), pointed, proposed)
            half = (fresh[..., 2:] - fresh[..., :2]) / 2
            boxes.append(_boxes(fresh[..., :2] + half, change[..., :4] + F.pad(half.log(), (2, 0))))
        return torch.stack(boxes, 1) * self.stride

    def best(self) -> tuple[Tensor, Tensor, Tensor]:
        """For each step, the most confident token's box, its score, and its likelihood over the cells."""
        peaks, cells = self.pointers.max(-1)
        scores, token = (peaks.exp() * self.token_terms[..., 4].sigmoid()).max(-1)
        chosen = token[..., None, None]
        likelihood = self.pointers.take_along_dim(chosen, 2).exp().view_as(self.responses)
        return self.boxes_at(cells).take_along_dim(chosen, 2)[:, :, 0], scores, likelihood


def _boxes(places: Tensor, terms: Tensor) -> Tensor:
    centre, half = places + terms[..., :2], terms[..., 2:].clamp(max=5).exp()
    return torch.cat([centre - half, centre + half], -1)


class Recurrence(nn.Module):
    def __init__(self, config: ReCOTConfig) -> None:
        super().__init__()
        self.attention = Attention(config.width, config.heads)
        self.feed_forward = FeedForward(config.width, config.hidden)
        self.pool = TokenPool(config.width)
        # One linear prediction layer over a token and a cell side by side, kept as its two halves.
        self.predict_from_token, self.predict_from_cell = nn.Linear(config.width, 5), nn.Linear(config.width, 4, False)
        for layer in (self.predict_from_token, self.predict_from_cell):
            nn.init.zeros_(layer.weight)
        self.log_sharpness = nn.Parameter(torch.tensor([math.log(20), math.log(12)]))
        self.response_threshold = nn.Parameter(torch.tensor(0.7))
        self.prior_in_attention = config.prior_in_attention
        self.edge_reader = EdgeReader() if config.read_around else None

    def forward(
        self,
        tokens: Tensor,
        reference: Tensor,
        steps: int,
        stride: int,
        prior: Tensor | None = None,
        proposals: Tensor | None = None,
    ) -> Steps:
        """Not in the paper: a (batch, rows, columns) `prior` is added to the pointers, and
        (batch, 4, rows, columns) `proposals` to each cell's box terms.
        """
        cells = to_sequence(reference)
        bias = None if prior is None else prior.flatten(1)[:, None, None]
        memory = self.attention.memorise(cells, position_code(reference))
        states, steering = [], bias.detach() if bias is not None and self.prior_in_attention else None
        for _ in range(steps):
            tokens = self.feed_forward(self.attention(tokens, memory, bias=steering))
            states.append(tokens)
        history = torch.stack(states, 1)

        pooled = self.pool(history.flatten(0, 1)).unflatten(0, (-1, steps))
        readers = F.normalize(torch.cat([history, pooled], 2), dim=-1)
        unit_cells = F.normalize(cells, dim=-1)
        cosines = torch.einsum("bstc,bnc->bstn", readers, unit_cells).float()
        pointing, responding = self.log_sharpness.exp()
        gain = cells.shape[-1] ** 0.5
        return Steps(
            pointers=(pointing * cosines[:, :, :-1] + (0 if bias is None else bias)).log_softmax(-1),
            token_terms=self.predict_from_token(gain * readers[:, :, :-1]).float(),
            cell_terms=self.predict_from_cell(gain * unit_cells).float()
            + (0 if proposals is None else to_sequence(proposals)),
            responses=(responding * (cosines[:, :, -1] - self.response_threshold)).unflatten(-1, reference.shape[-2:]),
            stride=stride,
            edge_reader=self.edge_reader,
        )
