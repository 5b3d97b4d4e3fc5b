"""DarkNet-53 and YOLOv3's neck, as far as layer 90, whose output is the satellite feature."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ocgnet.layers import CBR

# Channels and residual blocks of each stage; a stage starts by halving the resolution.
STAGES = ((64, 1), (128, 2), (256, 8), (512, 8), (1024, 4))


class DarkNet(nn.Module):
    """Convolutions are keyed by their YOLOv3 layer number, in which shortcuts and routes count too."""

    channels = 512
    stride = 16

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleDict()
        self._add(0, 3, 32, 3)
        number = 1
        for width, blocks in STAGES:
            self._add(number, width // 2, width, 3, stride=2)
            for first in range(number + 1, number + 1 + 3 * blocks, 3):
                self._add(first, width, width // 2, 1)
                self._add(first + 1, width // 2, width, 3)
            number += 1 + 3 * blocks
        for number in (75, 77, 79):
            self._add(number, 1024, 512, 1)
        for number in (76, 78):
            self._add(number, 512, 1024, 3)
        self._add(84, 512, 256, 1)
        for number, inputs in ((87, 768), (89, 512)):
            self._add(number, inputs, 256, 1)
            self._add(number + 1, 256, 512, 3)

    def _add(self, number: int, inputs: int, outputs: int, kernel: int, stride: int = 1) -> None:
        self.layers[str(number)] = CBR(inputs, outputs, kernel, stride, kernel // 2)

    def _run(self, features: Tensor, *numbers: int) -> Tensor:
        for number in numbers:
            features = self.layers[str(number)](features)
        return features

    def forward(self, pictures: Tensor) -> Tensor:
        features, number = self._run(pictures, 0), 1
        for _, blocks in STAGES:
            stride_16 = features
            features = self._run(features, number)
            for first in range(number + 1, number + 1 + 3 * blocks, 3):
                features = features + self._run(features, first, first + 1)
            number += 1 + 3 * blocks
        coarse = F.interpolate(self._run(features, 75, 76, 77, 78, 79, 84), stride_16.shape[-2:])
        return self._run(torch.cat([coarse, stride_16], 1), 87, 88, 89, 90)
