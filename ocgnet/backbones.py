"""The feature encoder block, with the click's early embedding, in its two configurations."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ocgnet.convnext import ConvNeXtTiny
from ocgnet.darknet import DarkNet
from ocgnet.layers import CBR
from ocgnet.resnet import ResNet18


class PaperBackbone(nn.Module):
    """ResNet-18 (or ConvNeXt-Tiny) for the photo and DarkNet-53 for the reference. Takes normalised RGB."""

    channels = DarkNet.channels
    stride = DarkNet.stride
    input_stride = 1  # Pixels for each cell of the input.
    early_ratio = 8  # Early cells along each side of a last one.

    def __init__(self, convnext: bool = False) -> None:
        super().__init__()
        self.embed_click = CBR(4, 3)
        self.photo = ConvNeXtTiny() if convnext else ResNet18()
        self.reference = DarkNet()

    def encode_reference(self, references: Tensor) -> Tensor:
        return self.reference(references)

    def prepare_photo(self, photos: Tensor) -> Tensor:
        """The click enters at the first layer, so nothing can be done before it."""
        return photos

    def encode_photo(self, prepared: Tensor, click_map: Tensor) -> tuple[Tensor, Tensor]:
        return self.photo(self.embed_click(torch.cat([prepared, click_map], 1)))


class FeatureBackbone(nn.Module):
    """Takes both views as features of a frozen model, which a click cannot enter."""

    early_ratio = 1

    def __init__(self, channels: int, stride: int) -> None:
        super().__init__()
        self.channels, self.stride, self.input_stride = channels, stride, stride
        self.embed_click = CBR(channels + 1, channels)
        nn.init.constant_(self.embed_click.bn.weight, 0.01)  # At first, both views get the same features.

    def encode_reference(self, references: Tensor) -> Tensor:
        return references

    def prepare_photo(self, photos: Tensor) -> Tensor:
        return photos

    def encode_photo(self, prepared: Tensor, click_map: Tensor) -> tuple[Tensor, Tensor]:
        clicked = torch.cat([prepared, F.avg_pool2d(click_map, self.stride)], 1)
        features = prepared + self.embed_click(clicked)
        return features, features
