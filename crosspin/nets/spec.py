"""What a checkpoint says about its network, and building the network from that."""

from dataclasses import dataclass, field
from typing import Any

import ocgnet
import recot
from crosspin.nets.calibration import Calibration
from crosspin.nets.descriptor import Descriptor, DescriptorConfig
from crosspin.nets.dinov2 import PATCH
from crosspin.nets.refiner import Refiner

FROZEN = "dinov2-small"
BACKBONE_TITLES = {
    FROZEN: "frozen DINOv2-small",
    "resnet18": "ResNet-18 and DarkNet-53",
    "convnext-tiny": "ConvNeXt-Tiny and DarkNet-53",
    "swin-tiny": "Swin-T",
}
Network = ocgnet.OCGNet | recot.ReCOT | Descriptor | Refiner


@dataclass(frozen=True)
class Spec:
    network: str  # ocgnet, recot, or the matcher's two: match (its descriptor) and refiner.
    backbone: str
    config: dict[str, Any] = field(default_factory=dict)
    descriptor: dict[str, Any] = field(default_factory=dict)  # On the frozen backbone only.
    training: dict[str, Any] = field(default_factory=dict)  # For the record.
    origin: str = "crosspin"
    calibration: Calibration = field(default_factory=Calibration)

    def build(self) -> Network:
        """The network, with untrained weights."""
        descriptor = Descriptor(DescriptorConfig(**self.descriptor)) if self.backbone == FROZEN else None
        if self.network == "refiner":
            return Refiner()
        if self.network == "match" and descriptor:
            return descriptor
        if self.network == "ocgnet":
            config = ocgnet.OCGNetConfig(**self.config)
            if descriptor:
                return ocgnet.OCGNet(config, ocgnet.FeatureBackbone(descriptor, descriptor.config.width, PATCH))
            if self.backbone in ("resnet18", "convnext-tiny"):
                return ocgnet.OCGNet(config, ocgnet.PaperBackbone(convnext=self.backbone == "convnext-tiny"))
        if self.network == "recot":
            recurrent = recot.ReCOTConfig(**self.config)
            if descriptor:
                return recot.ReCOT(recurrent, recot.FeatureBackbone(descriptor, PATCH))
            if self.backbone == "swin-tiny":
                return recot.ReCOT(recurrent, recot.PaperBackbone(recurrent.width))
        raise ValueError(f"there is no {self.network} on {self.backbone}")
