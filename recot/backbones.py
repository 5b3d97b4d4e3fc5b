"""The image encoder in its two configurations. Both views share it, and it ends at the network's width."""

import torch.nn.functional as F
from torch import Tensor, nn

from recot.swin import SwinTiny


class PaperBackbone(nn.Module):
    """Swin-T. Takes normalised RGB."""

    stride = 16  # Of the reference's finer feature.
    photo_stride = 32

    def __init__(self, width: int) -> None:
        super().__init__()
        self.swin = SwinTiny()
        self.project_fine, self.project_coarse = (
            nn.Sequential(nn.Conv2d(channels, width, 1), nn.GroupNorm(1, width)) for channels in (384, 768)
        )

    def encode_reference(self, references: Tensor) -> tuple[Tensor, Tensor]:
        fine, coarse = self.swin(references)
        return self.project_fine(fine), self.project_coarse(coarse)

    def encode_photo(self, photos: Tensor) -> Tensor:
        return self.project_coarse(self.swin(photos)[1])


class FeatureBackbone(nn.Module):
    """Takes both views as features of a frozen model. They have one resolution, so the coarser is pooled from it."""

    def __init__(self, stride: int) -> None:
        super().__init__()
        self.stride, self.photo_stride = stride, stride

    def encode_reference(self, references: Tensor) -> tuple[Tensor, Tensor]:
        return references, F.avg_pool2d(references, 2, ceil_mode=True)

    def encode_photo(self, photos: Tensor) -> Tensor:
        return photos
