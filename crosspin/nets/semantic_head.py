"""Small heads on the frozen tokens that say what a ground photo and a map show, and where a photo was taken from.

They are trained on renders, so they are kept small: a larger head learns the renderer.
"""

import torch.nn.functional as F
from torch import Tensor, nn

from crosspin.nets.dinov2 import CHANNELS
from crosspin.nets.kinds import Kind

FINE = 4  # Outputs along each side of a token.
COVERS = (Kind.TREE, Kind.BUILDING)


class _Head(nn.Module):
    """Each token says what it is, and its neighbours say where in it that ends."""

    def __init__(self, outputs: int, width: int = 32) -> None:
        super().__init__()
        self.classify, self.project = nn.Conv2d(CHANNELS, outputs, 1), nn.Conv2d(CHANNELS, width, 1)
        self.sharpen = nn.Sequential(
            nn.Conv2d(width, 2 * width, 3, padding=1, padding_mode="replicate"),
            nn.GELU(),
            nn.Conv2d(2 * width, outputs * FINE**2, 1),
            nn.PixelShuffle(FINE),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = F.dropout2d(tokens, 0.2, self.training)
        coarse = F.interpolate(self.classify(tokens).float(), scale_factor=FINE, mode="bilinear")
        return coarse + self.sharpen(self.project(tokens)).float()


class SemanticHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.kinds = _Head(len(Kind))  # Logits of one choice.
        self.cover = _Head(len(COVERS))  # A logit for each.
        self.judge_view = nn.Linear(CHANNELS, 1)

    def from_ground(self, tokens: Tensor) -> Tensor:
        """(batch,) logits."""
        return self.judge_view(F.dropout(tokens.mean((2, 3)), 0.2, self.training))[:, 0].float()
