"""DJI's DewarpData, in photos that were resized, cropped, zoomed and turned."""

import math
import random

import numpy as np
import pytest
from test_tags import named, packet, tags_of

from crosspin.geo.camera import Camera
from crosspin.photos.orientation import ORIENTATIONS, to_upright, upright_size

SENSOR, FX, FY = (5472, 3648), 3660.0, 3650.0
TERMS = (-0.27, 0.113, 0.004, -0.002, -0.033)


def dewarp(numbers=(FX, FY, -4, 23, *TERMS), **changes):
    values = {
        "DewarpData": " 2018-09-07;" + ",".join(map(str, numbers)),
        "DewarpFlag": 0,
        "CalibratedOpticalCenterX": SENSOR[0] / 2,
        "CalibratedOpticalCenterY": SENSOR[1] / 2,
    } | changes
    return named("drone-dji", **{name: value for name, value in values.items() if value is not None})


def fov_of(sensor_pixels, focal_length=FX):
    return pytest.approx(2 * math.degrees(math.atan(sensor_pixels / 2 / focal_length)), abs=0.02)


@pytest.mark.parametrize(
    ("size", "zoom", "sensor_pixels"),
    [
        (SENSOR, 1, 5472),
        ((1368, 912), 0, 5472),
        ((5472, 3078), 1, 5472),
        ((1920, 1080), 1, 5472),
        ((4864, 3648), 1, 4864),
        ((1200, 900), 1, 4864),
        (SENSOR, 2, 2736),
    ],
)
@pytest.mark.parametrize("exif", [{}, {"FocalLengthIn35mmFilm": 24, "FocalLength": 8.8}])
def test_the_field_of_view_is_that_of_the_sensor_pixels_shown(size, zoom, sensor_pixels, exif):
    tags = tags_of(packet(dewarp()), size, DigitalZoomRatio=zoom, **exif)
    assert (tags.fov_deg, tags.distortion) == (fov_of(sensor_pixels), TERMS)


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_a_turned_photo_sees_the_same_rays(orientation):
    xmp, size = packet(dewarp((FX, FX, 0, 0, *TERMS))), upright_size(orientation, SENSOR)
    stored, turned = tags_of(xmp, SENSOR), tags_of(xmp, size, Orientation=orientation)
    pixels, turn = np.random.default_rng(0).uniform(0.1, 0.9, (20, 2)) * SENSOR, to_upright(orientation, SENSOR)

    def offsets(tags, size, pixels):
        camera = Camera(size, tags.fov_deg, distortion=tags.distortion)
        return (camera.rays(pixels) @ camera.rotation.T)[:, :2]

    seen = offsets(turned, size, pixels @ turn[:2, :2].T + turn[:2, 2])
    assert seen == pytest.approx(offsets(stored, SENSOR, pixels) @ turn[:2, :2].T, abs=1e-7)


def test_pixels_that_an_editor_turned_keep_only_the_radial_terms():
    tags = tags_of(packet(dewarp()), (912, 1368))
    assert (tags.fov_deg, tags.distortion) == (fov_of(3648, FY), (*TERMS[:2], 0, 0, TERMS[4]))


def test_a_photo_that_the_camera_undistorted_has_no_distortion():
    xmp = packet(dewarp(DewarpFlag=1))
    assert tags_of(xmp, SENSOR, FocalLengthIn35mmFilm=26) == tags_of(b"", SENSOR, FocalLengthIn35mmFilm=26)
    assert (tags_of(xmp, SENSOR).fov_deg, tags_of(xmp, SENSOR).distortion) == (fov_of(5472), ())


def test_without_the_sensors_size_the_35_mm_value_tells_a_resized_copy():
    xmp = packet(dewarp(CalibratedOpticalCenterX=None, CalibratedOpticalCenterY=None))
    whole, small = (tags_of(xmp, size, FocalLengthIn35mmFilm=24) for size in (SENSOR, (1368, 912)))
    assert (whole.fov_deg, whole.distortion) == (fov_of(5472), TERMS)
    assert (small.fov_deg, small.distortion) == (tags_of(b"", SENSOR, FocalLengthIn35mmFilm=24).fov_deg, TERMS)
    assert tags_of(xmp, (1368, 912)) == tags_of(b"", (1368, 912))


@pytest.mark.parametrize(
    ("attributes", "size", "focal_length"),
    [
        (dewarp(), (3000, 2900), 24),
        (dewarp() + ' crs:HasCrop="True"', SENSOR, 24),
        (dewarp(), SENSOR, 162),
        (dewarp([0] * 9), SENSOR, 24),
        (dewarp((FX, FY, 0, 0, *TERMS[:4])), SENSOR, 24),
        (dewarp((FX, FY, 0, 0, "nan", 0, 0, 0, 0)), SENSOR, 24),
        (dewarp((FX, FY / 2, 0, 0, *TERMS)), SENSOR, 24),
        (dewarp((FX, FY, 900, 0, *TERMS)), SENSOR, 24),
        (dewarp((FX, FY, 0, 0, -0.9, 0, 0, 0, 0)), SENSOR, 24),
        (dewarp((8.8, 8.8, 0, 0, *TERMS)), SENSOR, 0),
    ],
)
def test_a_calibration_that_cannot_hold_is_dropped(attributes, size, focal_length):
    exif = {"FocalLengthIn35mmFilm": focal_length}
    assert tags_of(packet(attributes), size, **exif) == tags_of(b"", size, **exif)


@pytest.mark.filterwarnings("error")
def test_any_values_give_a_working_camera_or_no_distortion():
    chance, kept = random.Random(0), 0
    junk = ["", "x", "0", "-1", "nan", "inf", "1e308", "-1e308", "1e-320", "1/0", "9" * 400, "1,2", ";"]

    def odd(value):
        return chance.choices([value, value * chance.uniform(-3, 3), chance.choice(junk)], [20, 2, 1])[0]

    for _ in range(1000):
        centre = {f"CalibratedOpticalCenter{axis}": odd(side / 2) for axis, side in zip("XY", SENSOR, strict=True)}
        xmp = packet(dewarp(map(odd, (FX, FY, -4, 23, *TERMS)), DewarpFlag=odd(0), **centre))
        orientation = chance.choice(list(ORIENTATIONS))
        size = upright_size(orientation, chance.choice([SENSOR, (1920, 1080), (800, 600), (1, 1), (700, 100)]))
        exif = {"Orientation": orientation, "DigitalZoomRatio": odd(1), "FocalLengthIn35mmFilm": odd(24)}
        if (tags := tags_of(xmp, size, **exif)).distortion:
            camera = Camera(size, tags.fov_deg, (0, 0, 100), pitch_deg=-90, distortion=tags.distortion)
            pixels = np.array([[0.1, 0.1], [0.9, 0.2], [0.5, 0.6], [0.9, 0.9]]) * size
            assert camera.to_pixels(camera.to_world(pixels)) == pytest.approx(pixels, abs=0.5)
            kept += 1
    assert 100 < kept < 600
