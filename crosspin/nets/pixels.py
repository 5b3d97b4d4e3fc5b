"""Pictures as networks take them."""

import numpy as np
import torch
from torch import Tensor

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


def normalise(pictures: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """(batch, height, width, 3) RGB bytes to (batch, 3, height, width) with ImageNet's statistics."""
    values = pictures if isinstance(pictures, Tensor) else torch.tensor(np.ascontiguousarray(pictures), device=device)
    values = values / 255
    values = (values - values.new_tensor(IMAGENET_MEAN)) / values.new_tensor(IMAGENET_DEVIATION)
    return values.permute(0, 3, 1, 2)
