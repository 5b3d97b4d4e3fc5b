"""Trees in an orthophoto, told from lawns by being darker and rougher. A rule of thumb, for training only."""

import cv2
import numpy as np

SMALLEST_RADIUS_M, LARGEST_RADIUS_M = 1.8, 7.0


def find_canopy(picture: np.ndarray, metres_per_pixel: float) -> np.ndarray:
    def blur(values: np.ndarray, metres: float) -> np.ndarray:
        return cv2.GaussianBlur(values, (0, 0), metres / metres_per_pixel)

    colours = picture.astype(np.float32)
    light = colours.mean(-1) + 8
    red, green, blue = np.moveaxis(blur(colours, 0.9), -1, 0)
    greenness = (green - 0.6 * red - 0.4 * blue) / blur(light, 0.9)
    roughness = blur(np.abs(light - blur(light, 1.5)), 1.5) / blur(light, 1.5)
    darkness = 1 - blur(light, 1.2) / np.median(light)
    return (greenness > 0.075) & (green > blue - 2) & (roughness + 0.18 * darkness > 0.1)


def pack_crowns(canopy: np.ndarray, metres_per_pixel: float) -> np.ndarray:
    """(trees, 3): the x, y and radius of circles that fill the canopy, largest first, in pixels."""
    room = cv2.distanceTransform(np.pad(canopy, 1).astype(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
    peaks = (room >= cv2.dilate(room, np.ones((3, 3))) - 0.5) & (room * metres_per_pixel >= SMALLEST_RADIUS_M)
    rows, columns = np.nonzero(peaks | (room * metres_per_pixel >= LARGEST_RADIUS_M))
    taken, crowns = np.zeros(canopy.shape, np.uint8), []
    for index in np.argsort(-room[rows, columns], kind="stable"):
        x, y = int(columns[index]), int(rows[index])
        if not taken[y, x]:
            radius = min(1.15 * room[y, x], LARGEST_RADIUS_M / metres_per_pixel)
            cv2.circle(taken, (x, y), round(1.6 * radius), 1, cv2.FILLED)
            crowns.append((x + 0.5, y + 0.5, radius))
    return np.reshape(crowns, (-1, 3))
