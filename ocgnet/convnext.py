"""ConvNeXt-Tiny with a projection to 512 channels, under the usual parameter names."""

import torch
from torch import Tensor, nn


class ChannelNorm(nn.LayerNorm):
    def __init__(self, channels: int) -> None:
        super().__init__(channels, eps=1e-6)

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features.movedim(1, -1)).movedim(-1, 1)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layer_scale = nn.Parameter(torch.full((width, 1, 1), 1e-6))
        self.block = nn.ModuleDict(
            {
                "0": nn.Conv2d(width, width, 7, padding=3, groups=width),
                "2": nn.LayerNorm(width, eps=1e-6),
                "3": nn.Linear(width, 4 * width),
                "4": nn.GELU(),
                "5": nn.Linear(4 * width, width),
            }
        )

    def forward(self, features: Tensor) -> Tensor:
        spatial, *pointwise = self.block.values()
        change = spatial(features).movedim(1, -1)
        for layer in pointwise:
            change = layer(change)
        return features + self.layer_scale * change.movedim(-1, 1)


class ConvNeXtTiny(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = nn.ModuleList([nn.Sequential(nn.Conv2d(3, 96, 4, 4), ChannelNorm(96))])
        for width, blocks in ((96, 3), (192, 3), (384, 9), (768, 3)):
            if width > 96:
                self.features.append(nn.Sequential(ChannelNorm(width // 2), nn.Conv2d(width // 2, width, 2, 2)))
            self.features.append(nn.Sequential(*(Block(width) for _ in range(blocks))))
        self.projector = nn.Conv2d(768, 512, 1)

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """The stem's output (stride 4) and the projected last feature (stride 32)."""
        stem, *stages = self.features
        early = features = stem(pictures)
        for stage in stages:
            features = stage(features)
        return early, self.projector(features)
