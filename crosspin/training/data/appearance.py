"""Random changes of season, light and sensor, so that copying pixels does not solve a training pair."""

import cv2
import numpy as np


def smooth_noise(random: np.random.Generator, cells: int, size: tuple[int, int], channels: int = 1) -> np.ndarray:
    """(height, width, channels) values near unit variance, with `cells` bumps each way."""
    noise = random.standard_normal((cells, cells, channels), np.float32)
    return np.atleast_3d(cv2.resize(noise, size, interpolation=cv2.INTER_CUBIC))


def vary_appearance(picture: np.ndarray, random: np.random.Generator, strength: float) -> np.ndarray:
    colours = picture.astype(np.float32) / 255
    height, width = picture.shape[:2]

    def spread(deviation: float, size: int = 1) -> np.ndarray:
        return random.normal(0, deviation * strength, size).astype(np.float32)

    greenness = np.clip(8 * (colours[..., 1:2] - (colours[..., :1] + colours[..., 2:]) / 2), 0, 1)
    colours += greenness * (spread(0.04, 3) + spread(0.04))
    if random.random() < 0.4 * strength:  # Shadows and patches that the other date lacks.
        colours *= 1 - random.uniform(0.1, 0.5) * np.clip(
            5 * (smooth_noise(random, int(random.integers(8, 30)), (width, height)) - 1), 0, 1
        )
    colours *= np.exp(0.07 * strength * smooth_noise(random, 4, (width, height)))
    grey = colours.mean(-1, keepdims=True)
    colours = grey + (colours - grey) * np.exp(spread(0.4))
    colours = (colours - grey.mean()) * np.exp(spread(0.25)) + grey.mean()
    colours = np.clip(colours * np.exp(spread(0.06, 3) + spread(0.18)), 0, 1) ** np.exp(spread(0.22))
    # Positive sharpens, negative blurs.
    colours += random.uniform(-1, 1.2) * (colours - cv2.GaussianBlur(colours, (0, 0), random.uniform(0.6, 1.6)))
    colours += random.uniform(0, 0.02) * random.standard_normal((height, width, 1), np.float32)
    return (np.clip(colours, 0, 1) * 255).astype(np.uint8)
