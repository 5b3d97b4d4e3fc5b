"""ReCOT: recurrent cross-view object geo-localization. docs/architecture.md lists what the paper leaves open."""

from recot.backbones import FeatureBackbone, PaperBackbone
from recot.config import ReCOTConfig
from recot.model import ReCOT, ReCOTOutput

__all__ = ["FeatureBackbone", "PaperBackbone", "ReCOT", "ReCOTConfig", "ReCOTOutput"]
