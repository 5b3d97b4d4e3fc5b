"""The feature matching block: MHCA, location enhancement and spatial attention."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ocgnet.layers import CBR

REFERENCE_POOLING = 8
CLICK_MAP_DEVIATION = 0.03  # Until one is measured.


class CrossAttention(nn.Module):
    """MHCA: each photo cell reads the pooled reference, and gets a gain for each channel."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        nn.init.zeros_(self.out.weight)  # The output is a gain, so it starts at one.
        nn.init.ones_(self.out.bias)

    def forward(self, photo: Tensor, pooled_reference: Tensor) -> Tensor:
        context = F.interpolate(pooled_reference, photo.shape[-2:], mode="bilinear")
        query, key, value = (
            layer(features.flatten(2).mT).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for layer, features in ((self.query, photo), (self.key, context), (self.value, context))
        )
        read = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        return self.out(read).mT.reshape(photo.shape)


def pool_reference(reference: Tensor) -> Tensor:
    """What MHCA reads. The released model takes the maximum, where the paper says the average."""
    return F.max_pool2d(reference, REFERENCE_POOLING, ceil_mode=True)


class LocationEnhancement(nn.Module):
    """LE: a weight for each photo cell, from the click and the early feature."""

    def __init__(self, early_ratio: int) -> None:
        super().__init__()
        self.fuse = CBR(2, 1, early_ratio, early_ratio)
        with torch.no_grad():  # With a negative weight on the click, LE would start by looking away from it.
            self.fuse.conv.weight[:, 0] = 0
            self.fuse.conv.weight[:, 1] = 1 / early_ratio**2
            self.fuse.bn.running_var = torch.full((1,), CLICK_MAP_DEVIATION**2)

    def forward(self, early: Tensor, click_map: Tensor) -> Tensor:
        pooled_click = F.adaptive_avg_pool2d(click_map, (early.shape[-2], early.shape[-1]))
        return self.fuse(torch.cat([early.mean(1, keepdim=True), pooled_click], 1))


def spatial_attention(photo: Tensor, unit_reference: Tensor) -> tuple[Tensor, Tensor]:
    """The cosine of the photo's mean with each reference cell, and the same rescaled to 0..1 for each tile."""
    cosine = torch.einsum("bc,bchw->bhw", F.normalize(photo.mean((2, 3)), dim=1), unit_reference).float()
    low, high = cosine.detach().amin((1, 2), keepdim=True), cosine.detach().amax((1, 2), keepdim=True)
    return cosine, (cosine - low) / (high - low).clamp_min(1e-12)
