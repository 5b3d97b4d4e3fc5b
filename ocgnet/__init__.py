"""OCGNet: object-level cross-view geo-localization with location enhancement and cross attention."""

from ocgnet.backbones import FeatureBackbone, PaperBackbone
from ocgnet.config import OCGNetConfig
from ocgnet.model import OCGNet, OCGNetOutput

__all__ = ["FeatureBackbone", "OCGNet", "OCGNetConfig", "OCGNetOutput", "PaperBackbone"]
