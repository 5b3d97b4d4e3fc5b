"""ResNet-18 without its classifier, under the usual parameter names."""

import torch.nn.functional as F
from torch import Tensor, nn


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.extend([nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)])

    def forward(self, features: Tensor) -> Tensor:
        change = self.bn2(self.conv2(F.relu(self.bn1(self.conv1(features)))))
        return F.relu(self.downsample(features) + change)


class ResNet18(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(BasicBlock(inputs, outputs), BasicBlock(outputs, outputs))
            for inputs, outputs in ((64, 64), (64, 128), (128, 256), (256, 512))
        )

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """The early feature (stride 4) and the last one (stride 32)."""
        early = self.layer1(F.max_pool2d(F.relu(self.bn1(self.conv1(pictures))), 3, 2, 1))
        return early, self.layer4(self.layer3(self.layer2(early)))
