"""The reference feature enhancement module (RFEM)."""

import torch.nn.functional as F
from torch import Tensor, nn

from recot.config import ReCOTConfig
from recot.layers import Attention, FeedForward, TokenPool, position_code, to_grid, to_sequence


class ReferenceEnhancement(nn.Module):
    def __init__(self, config: ReCOTConfig) -> None:
        super().__init__()
        self.fine_readout = config.fine_readout
        self.pool = TokenPool(config.width)
        self.cross_attention = Attention(config.width, config.heads)
        self.self_attention = Attention(config.width, config.heads)
        self.feed_forward = FeedForward(config.width, config.hidden)

    def forward(self, fine: Tensor, coarse: Tensor, query_tokens: Tensor, prompted: Tensor) -> Tensor:
        """Keep what suits the photo's scene, let it read the clicked object, then reduce and refine it."""
        scene = self.pool(query_tokens)
        relevance = to_grid((to_sequence(coarse) @ scene.mT / scene.shape[-1] ** 0.5).sigmoid(), coarse)
        fine = fine * F.interpolate(relevance, fine.shape[-2:], mode="bilinear")
        fine = to_grid(self.cross_attention(to_sequence(fine), self.cross_attention.memorise(prompted)), fine)

        reduced = F.avg_pool2d(fine, 2, ceil_mode=True) * relevance
        refined = self.feed_forward(self.self_attention.attend_to_self(to_sequence(reduced), position_code(reduced)))
        if not self.fine_readout:
            return to_grid(refined, reduced)
        return fine + F.interpolate(to_grid(refined, reduced) - reduced, fine.shape[-2:], mode="bilinear")
