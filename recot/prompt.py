"""The query branch: learnable tokens take in the photo, then the click."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recot.config import ReCOTConfig
from recot.layers import Attention, FeedForward, cell_centres, position_code, to_grid, to_sequence


class QueryEncoder(nn.Module):
    """Self-attention over learnable tokens and photo features. It does not see the click."""

    def __init__(self, config: ReCOTConfig) -> None:
        super().__init__()
        self.tokens = nn.Parameter(0.2 * torch.randn(config.tokens, config.width))
        self.attention = Attention(config.width, config.heads)
        self.feed_forward = FeedForward(config.width, config.hidden)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The query tokens, and the features as a grid."""
        count = len(self.tokens)
        joined = torch.cat([self.tokens.expand(len(features), -1, -1), to_sequence(features)], 1)
        joined = self.feed_forward(
            self.attention.attend_to_self(joined, F.pad(position_code(features), (0, 0, count, 0)))
        )
        return joined[:, :count], to_grid(joined[:, count:], features)


class PromptAttention(nn.Module):
    """Cross-attention between the click and the joined tokens and features.

    Attention to a single key gives every reader the same value. So the point reads the sequence instead, each
    head within its own reach of the click, and the result goes to the tokens whole and to features by nearness.
    """

    def __init__(self, config: ReCOTConfig) -> None:
        super().__init__()
        self.point = nn.Parameter(torch.zeros(config.width))
        self.log_reach = nn.Parameter(torch.linspace(0.05, 0.4, config.heads).log())
        self.attention = Attention(config.width, config.heads)
        self.to_features = nn.Linear(config.width, config.width)
        self.mark = nn.Linear(config.heads, config.width, bias=False)

    def forward(self, tokens: Tensor, features: Tensor, clicks: Tensor) -> tuple[Tensor, Tensor]:
        """The prompted tokens and features, as sequences. `clicks` is (batch, 2), in cells."""
        cells = to_sequence(features)
        squared = (cell_centres(features) - clicks[:, None]).square().sum(-1)[:, None]
        point = self.point + (-squared).softmax(-1).to(cells.dtype) @ cells
        nearness = -squared / (2 * cells.shape[1] * (2 * self.log_reach[:, None]).exp())
        bias = F.pad(nearness, (tokens.shape[1], 0))[:, :, None]
        point = self.attention(point, self.attention.memorise(torch.cat([tokens, cells], 1)), bias=bias)
        return tokens + point, cells + self.mark(nearness.exp().mT) * (1 + self.to_features(point))


class MaskHead(nn.Sequential):
    """Logits of the clicked object's mask in the photo, for SAM distillation."""

    def __init__(self, width: int) -> None:
        super().__init__(nn.Conv2d(width, width // 8, 3, padding=1), nn.GELU(), nn.Conv2d(width // 8, 1, 1))
