"""SAM 2.1 tiny, run at half its usual size, which is four times less work."""

import numpy as np
import torch
from torch import Tensor

from crosspin.nets.device import LARGE_PASS, fast_dtype, mixed_precision
from crosspin.nets.hub import SAM2_TINY
from crosspin.nets.pixels import normalise
from crosspin.support.cache import shared

SIDE = 512
MASK_SIDE = SIDE // 4


class Segmenter:
    def __init__(self, device: torch.device) -> None:
        from transformers import Sam2Config, Sam2Model  # Takes seconds, and only a verified match needs it.

        weights = SAM2_TINY.load()
        config = Sam2Config()  # Its defaults are the tiny model's.
        config.prompt_encoder_config.image_size = SIDE  # type: ignore[union-attr]
        config.vision_config.backbone_feature_sizes = [[SIDE // stride] * 2 for stride in (4, 8, 16)]  # type: ignore[union-attr]
        with torch.inference_mode(False):
            model = Sam2Model(config)
            model.load_state_dict({name: weights[name] for name in model.state_dict()})  # The rest is for video.
            self._model = model.to(device).eval().requires_grad_(False)  # type: ignore[arg-type]
            model.vision_encoder.to(fast_dtype(device))
        self._device = device

    def encode(self, picture: np.ndarray) -> list[Tensor]:
        """`picture` is SIDE x SIDE RGB."""
        values = normalise(picture[None], self._device).to(fast_dtype(self._device))
        with LARGE_PASS, mixed_precision(self._device):
            levels = self._model.get_image_embeddings(values)
        return [level.float() for level in levels]

    def masks(self, encoded: list[Tensor], points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of (..., 2) points: three logit maps, of a part, a thing and a whole, and its score for each."""
        prompts = torch.tensor(points - 0.5, dtype=torch.float32, device=self._device).view(1, -1, 1, 2)
        with mixed_precision(self._device):
            output = self._model(image_embeddings=encoded, input_points=prompts)
        logits, scores = (values.float().cpu().numpy() for values in (output.pred_masks, output.iou_scores))
        return logits.reshape(*points.shape[:-1], 3, MASK_SIDE, MASK_SIDE), scores.reshape(*points.shape[:-1], 3)


@shared
def shared_segmenter(device: torch.device) -> Segmenter:
    return Segmenter(device)
