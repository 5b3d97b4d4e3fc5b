"""An invented town, drawn from above, with the height and box of every building."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from crosspin.training.data.render.paint import CARS

SIDE = 1280
METRES_PER_PIXEL = 0.25
ROOFS = ((168, 88, 62), (140, 74, 58), (96, 98, 106), (190, 120, 84), (66, 70, 78), (178, 176, 170))
HALL_ROOFS = ((226, 226, 220), (84, 122, 160), (150, 152, 156), (158, 66, 54), (110, 150, 132))
ASPHALT = (92, 92, 96)
SHADOW_PER_METRE = np.array([1.8, -2.2])


@dataclass(frozen=True)
class Town:
    picture: np.ndarray
    heights_m: np.ndarray
    buildings: list[np.ndarray]  # The four corners of each.
    trees: np.ndarray  # (count, 3): x, y and radius.
    road_points: np.ndarray


def draw_town(seed: int) -> Town:
    return _Painter(np.random.default_rng(seed)).paint()


def _rectangle(centre: np.ndarray, size: tuple[float, float], angle: float) -> np.ndarray:
    return cv2.boxPoints((tuple(map(float, centre)), tuple(map(float, size)), float(angle)))


class _Painter:
    def __init__(self, random: np.random.Generator) -> None:
        self.random = random
        dryness = np.clip(0.4 + 0.25 * self._noise(7) + 0.12 * self._noise(50), 0, 1)
        self.picture = (np.array((78, 110, 58)) * (1 - dryness) + np.array((138, 138, 88)) * dryness).astype(np.uint8)
        self.heights_m = np.zeros((SIDE, SIDE), np.uint8)
        self.taken = np.zeros((SIDE, SIDE), np.uint8)
        self.buildings: list[np.ndarray] = []
        self.trees: list[tuple[float, ...]] = []

    def paint(self) -> Town:
        roadsides = [place for across in (0, 1) for at in (0.18, 0.52, 0.85) for place in self._road(across, at)]
        for add, setback, count in (
            (self._pitch, 125, 1), (self._pond, 130, 1), (self._hall, 100, 8), (self._car_park, 70, 4),
            (self._house, 62, 70), (self._house, 135, 15),
        ):  # fmt: skip
            for index in self.random.permutation(len(roadsides)):
                point, normal = roadsides[index]
                count -= add(point + setback * normal, np.degrees(np.arctan2(normal[1], normal[0])) + 90)
                if not count:
                    break
        wooded = self._noise(9)[..., 0]
        for x, y in self.random.integers(0, SIDE, (2600, 2)):
            if wooded[y, x] > self.random.normal(0.5, 0.8):
                self._tree(np.array([x, y]))
        grain = 1 + 0.03 * self._noise(90) + 0.035 * self._noise(600)
        picture = cv2.GaussianBlur(np.clip(self.picture * grain, 0, 255).astype(np.uint8), (0, 0), 0.6)
        return Town(
            picture, self.heights_m, self.buildings, np.array(self.trees), np.array([at for at, _ in roadsides])
        )

    def _noise(self, cells: int) -> np.ndarray:
        noise = self.random.standard_normal((cells, cells))
        return cv2.resize(noise, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)[..., None]

    def _fill(self, polygon: np.ndarray, colour: ArrayLike, shade: float = 1.0) -> None:
        cv2.fillPoly(self.picture, [polygon.astype(np.int32)], np.multiply(colour, shade).tolist(), cv2.LINE_AA)

    def _line(self, points: np.ndarray, colour: tuple[int, int, int], width: int, closed: bool = False) -> None:
        cv2.polylines(self.picture, [points.astype(np.int32)], closed, colour, width, cv2.LINE_AA)

    def _mask(self, polygon: np.ndarray) -> np.ndarray:
        return cv2.fillConvexPoly(np.zeros_like(self.taken), cv2.convexHull(polygon.astype(np.int32)), 1) > 0

    def _claim(self, centre: np.ndarray, size: tuple[float, float], angle: float) -> bool:
        plot = _rectangle(centre, (size[0] + 12, size[1] + 12), angle)
        if plot.min() < 0 or plot.max() >= SIDE or self.taken[mask := self._mask(plot)].any():
            return False
        self.taken[mask] = 1
        return True

    def _road(self, across: int, at: float) -> list[tuple[np.ndarray, np.ndarray]]:
        """Returns points along the road, each with a direction away from it."""
        along = np.linspace(-0.05, 1.05, 110)
        bend = np.polyval(np.polyfit((0, 0.33, 0.66, 1), at + self.random.normal(0, 0.035, 4), 3), along)
        points = SIDE * np.stack([along, bend] if across else [bend, along], 1)
        cv2.polylines(self.taken, [points.astype(np.int32)], False, 1, 40)
        self._line(points, (164, 160, 152), 38)
        self._line(points, ASPHALT, 27)
        for start in range(0, len(points) - 1, 3):
            self._line(points[start : start + 2], (215, 215, 208), 1)
        normals = np.gradient(points, axis=0)[:, ::-1] * (1, -1)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        return [(point, side * normal) for point, normal in zip(points, normals, strict=True) for side in (1, -1)]

    def _raise(self, outline: np.ndarray, height_m: int) -> None:
        shadow = self._mask(np.vstack([outline, outline + SHADOW_PER_METRE * height_m])) & (self.heights_m == 0)
        self.picture[shadow] = self.picture[shadow] * (0.48, 0.52, 0.62)
        self.heights_m[self._mask(outline)] = height_m

    def _house(self, centre: np.ndarray, angle: float) -> bool:
        size = self.random.uniform(42, 78), self.random.uniform(32, 46)
        if not self._claim(centre, size, angle):
            return False
        self._fill(_rectangle(centre + self.random.normal(0, 9, 2), size, angle), (172, 164, 148))
        outline, colour = _rectangle(centre, size, angle), ROOFS[self.random.integers(len(ROOFS))]
        self._raise(outline, int(self.random.integers(5, 9)))
        ridge = _rectangle(centre, (size[0] - size[1] * self.random.integers(2), 0.1), angle)
        for side in range(4):
            ends = [side, (side + 1) % 4]
            facing = outline[ends].mean(0) - centre
            sunlight = 0.95 - 0.07 * facing @ SHADOW_PER_METRE / np.linalg.norm(facing)
            self._fill(np.vstack([outline[ends], ridge[ends[::-1]]]), colour, sunlight)
        self.buildings.append(outline)
        return True

    def _hall(self, centre: np.ndarray, angle: float) -> bool:
        size = self.random.uniform(100, 190), self.random.uniform(70, 120)
        if not self._claim(centre, (size[0] + 16, size[1] + 16), angle):
            return False
        self._fill(_rectangle(centre, (size[0] + 34, size[1] + 34), angle), (140, 138, 132))
        outline, colour = _rectangle(centre, size, angle), HALL_ROOFS[len(self.buildings) % len(HALL_ROOFS)]
        self._raise(outline, int(self.random.integers(8, 14)))
        self._fill(outline, colour, 0.8)
        self._fill(_rectangle(centre, (size[0] - 6, size[1] - 6), angle), colour)
        for share in self.random.uniform(0.18, 0.82, (self.random.integers(3, 9), 2)):
            vent = outline[1] + share @ (outline[[0, 2]] - outline[1])
            self._fill(
                _rectangle(vent, tuple(self.random.uniform(5, 16, 2)), angle), colour, self.random.uniform(0.5, 1.1)
            )
        self.buildings.append(outline)
        return True

    def _car_park(self, centre: np.ndarray, angle: float) -> bool:
        if not self._claim(centre, (140, 70), angle):
            return False
        self._fill(_rectangle(centre, (140, 70), angle), ASPHALT, 1.15)
        for reach in range(12, 130, 22):
            for bay in _rectangle(centre, (reach, 44), angle):
                if self.random.random() < 0.65:
                    self._fill(_rectangle(bay, (7, 17), angle), CARS[self.random.integers(len(CARS))])
                    self._fill(_rectangle(bay, (5, 6), angle), (50, 56, 66))
        return True

    def _pitch(self, centre: np.ndarray, angle: float) -> bool:
        if not self._claim(centre, (250, 165), angle):
            return False
        self._fill(_rectangle(centre, (250, 165), angle), (166, 88, 70))
        self._fill(_rectangle(centre, (222, 138), angle), (62, 126, 62))
        for size in ((206, 122), (0.1, 122), (150, 122)):
            self._line(_rectangle(centre, size, angle), (230, 235, 228), 1, closed=True)
        cv2.circle(self.picture, centre.astype(int).tolist(), 20, (230, 235, 228), 1, cv2.LINE_AA)
        return True

    def _blob(self, centre: np.ndarray, radius: float) -> np.ndarray:
        turn = np.linspace(0, 2 * np.pi, 40, endpoint=False)
        reach = radius * (1 + sum(0.1 * np.sin(lobes * turn + self.random.uniform(0, 7)) for lobes in (2, 3, 5)))
        return centre + (reach * np.stack([np.cos(turn), np.sin(turn)])).T

    def _pond(self, centre: np.ndarray, angle: float) -> bool:
        if not self._claim(centre, (160, 160), angle):
            return False
        shore = self._blob(centre, 66)
        self._line(shore, (160, 150, 116), 12, closed=True)
        self._fill(shore, (44, 74, 84))
        return True

    def _tree(self, centre: np.ndarray) -> None:
        radius = self.random.uniform(8, 19)
        if self.taken[self._mask(self._blob(centre, radius * 0.8))].any():
            return
        self.trees.append((*centre, radius))
        colour = np.array((52, 84, 42)) + self.random.normal(0, (9, 9, 4))
        self._fill(self._blob(centre + 3 * SHADOW_PER_METRE, radius), (36, 52, 38))
        self._fill(self._blob(centre, radius), colour)
        for offset in self.random.normal(0, radius * 0.36, (14, 2)):
            self._fill(
                self._blob(centre + offset, radius * 0.24), colour, 1.1 - 0.15 * offset @ SHADOW_PER_METRE / radius
            )
