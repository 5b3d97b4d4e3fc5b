import cv2
import numpy as np
import pytest

from crosspin.backends.match.frames import drape, frame_around, to_photo
from crosspin.geo.camera import Camera
from crosspin.geo.surface import Level
from crosspin.geo.transforms import apply

BARREL = (-0.27, 0.11, 0.001, -0.002, -0.03)
CAMERAS = {
    "nadir": Camera((800, 600), 70, (10, 20, 100), 30, -90, 5),
    "past nadir": Camera((800, 600), 70, (10, 20, 100), 200, -100),
    "oblique, distorted": Camera((800, 600), 70, (10, 20, 100), 300, -40, -3, distortion=BARREL),
    "phone": Camera((600, 800), 50, (0, 0, 1.8), 100, 8),
    "panorama": Camera((2000, 1000), 360, (5, 5, 2.4), 45, panoramic=True),
    "part of one": Camera((900, 300), 200, (5, 5, 2.4), 0, -5, panoramic=True),
}


@pytest.mark.parametrize("camera", CAMERAS.values(), ids=CAMERAS)
@pytest.mark.parametrize("height", [0, 1, -7])
def test_pixel_to_world_and_back(camera, height):
    pixels = np.random.default_rng(0).uniform(0, camera.size, (200, 2))
    points = camera.to_world(pixels, Level(height))
    below_horizon = camera.directions(pixels)[1] < 0
    assert (np.isfinite(points).all(1) == below_horizon).all() and below_horizon.any()
    np.testing.assert_allclose(points[below_horizon, 2], height, atol=1e-9)
    np.testing.assert_allclose(camera.to_pixels(points[below_horizon]), pixels[below_horizon], atol=1e-3)
    np.testing.assert_allclose(camera.pixels_towards(*camera.directions(pixels)), pixels, atol=0.02)


def test_the_angles_mean_what_pilots_mean():
    east = Camera((800, 600), 90, (0, 0, 100), heading_deg=90, pitch_deg=-45)
    np.testing.assert_allclose(east.to_world((400, 300)), (100, 0, 0), atol=1e-9)
    assert east.to_world((700, 300))[1] > 0  # Facing east, the right is south, which is down the map.
    assert np.isnan(east.to_pixels((-500, 0, 0))).all()
    assert np.isnan(east.pixels_towards(np.array(0.0), np.array(0.0))).all()
    assert Camera((800, 600), 90, roll_deg=10).directions((800, 300))[1] < 0


def test_distortion_is_opencvs_and_never_folds_back():
    camera, random = Camera((800, 600), 70, distortion=BARREL), np.random.default_rng(0)
    seen = np.column_stack([random.uniform(-0.7, 0.7, (50, 2)), np.ones(50)])
    lens = np.array([[camera.focal_length, 0, 400], [0, camera.focal_length, 300], [0, 0, 1]])
    expected = cv2.projectPoints(seen, np.zeros(3), np.zeros(3), lens, np.array(BARREL))[0][:, 0]
    np.testing.assert_allclose(camera.to_pixels(seen @ camera.rotation), expected, atol=1e-6)
    assert np.isnan(camera.to_pixels(np.array([2.0, 0, 1]) @ camera.rotation)).all()


def test_an_aimed_camera_and_its_homography():
    camera = Camera.aimed((40, 30), 120, 140, 40, 60, (800, 600), roll_deg=7)
    assert (*camera.target, camera.span, camera.tilt_deg) == pytest.approx((40, 30, 120, 40))
    np.testing.assert_allclose(apply(camera.homography(9), (50, 10)), camera.to_pixels((50, 10, 9)))


@pytest.mark.parametrize("distortion", [(), BARREL])
def test_a_draped_photo_puts_a_pixel_at_its_place(distortion):
    camera, place = Camera.aimed((0, 0), 100, 20, 30, 70, (800, 600), distortion=distortion), np.array([33.0, 21])
    picture = cv2.circle(
        np.zeros((300, 400), np.uint8), np.round(to_photo(camera, place) / 2 - 0.5).astype(int), 4, 255, -1
    )
    frame = frame_around(np.zeros(2), 0, 0.25, np.array([400, 400]))
    spot = np.argwhere(drape(picture, camera, frame) > 128)[:, ::-1].mean(0) + 0.5
    np.testing.assert_allclose(apply(frame.to_plane, spot), place, atol=0.3)
