"""From 16-bit and float pixels to bytes."""

import math
from dataclasses import dataclass

import numpy as np

STRETCH_PERCENTILES = (0.5, 99.5)
# A sensor saturates at 255, 1023 or 4095. A far larger value, or a negative one, is a fill such as 65535 or -9999.
LEAST_HIGH_FILL = 9999
MOST_FILLS = 3  # A mosaic can have one from each program that it went through.


@dataclass(frozen=True)
class Levels:
    black: float = 0.0
    white: float = 1.0
    # Values beyond these are a fill that the file does not declare.
    lowest: float = -math.inf
    highest: float = math.inf

    @classmethod
    def of(cls, pixels: np.ndarray) -> "Levels | None":
        """From a (count, bands) sample. None if it holds nothing but fill."""
        pixels = pixels[np.isfinite(pixels).all(1) & pixels.any(1)].astype(float)  # All zero is a border.
        lowest, highest = -math.inf, math.inf
        for _ in range(MOST_FILLS):
            if not pixels.size or pixels.min() == pixels.max():
                break
            least, most = pixels.min(), pixels.max()
            fills = [least] * int(least < 0) + [most] * int(most >= LEAST_HIGH_FILL)
            found = [(fill, rest) for fill in fills if (rest := _without_fill(pixels, fill)).size]
            if not found:
                break
            fill, rest = found[0]
            # Reduced reads blend the fill into its neighbours, so the limit lies close to the data.
            margin = min(np.ptp(rest), np.abs(rest - fill).min() / 2)
            lowest, highest = (rest.min() - margin, highest) if fill < 0 else (lowest, rest.max() + margin)
            pixels = rest
        if not pixels.size or pixels.min() == pixels.max():
            return None
        black, white = np.percentile(pixels, STRETCH_PERCENTILES).tolist()
        return cls(black, white if white > black else black + 1, lowest, highest)

    def has_data(self, values: np.ndarray) -> np.ndarray:
        """(..., bands) to (...)."""
        return np.asarray(((values > np.float64(self.lowest)) & (values < np.float64(self.highest))).all(-1))

    def to_bytes(self, values: np.ndarray) -> np.ndarray:
        inside = np.clip(np.nan_to_num(values), np.float64(self.black), np.float64(self.white)).astype(np.float32)
        return ((inside - self.black) * (255 / (self.white - self.black))).astype(np.uint8)


def _without_fill(pixels: np.ndarray, value: float) -> np.ndarray:
    """The other pixels, if `value` fills whole pixels and stands well apart from them; otherwise none."""
    filled = (pixels == value).all(1)
    rest = pixels[~filled]
    if filled.any() and rest.size and np.abs(rest - value).min() > np.ptp(np.percentile(rest, (25, 75))):
        return rest
    return pixels[:0]
