"""Fitting a camera and the ground to matches whose truth is known."""

import math
from dataclasses import replace

import numpy as np
import pytest

from crosspin.backends.match import MatchConfig
from crosspin.backends.match.adjust import Known, Noise, adjust
from crosspin.backends.match.pose import Matches, Pose, first_camera
from crosspin.backends.prior import Prior
from crosspin.geo.camera import Camera
from crosspin.geo.surface import GROUND, HeightGrid, lift
from crosspin.geo.transforms import pixel_centres, scaling

SIZE, KNOWN = (800, 600), Known(MatchConfig(), scaled=True)
OBLIQUE = Camera.aimed((400, 300), 120, 140, 40, 60, SIZE)
_PLACES = pixel_centres((80, 80)).astype(float) * 10
HILL = HeightGrid(14 * np.exp(-np.square(_PLACES - (420, 310)).sum(-1) / 4000), scaling(10))


def matches_of(camera, surface=GROUND, raised=0, false=0, count=200):
    """The first are false, and the next stand up to 12 m above the surface."""
    random = np.random.default_rng(0)
    pixels = random.uniform(0, SIZE, (count, 2))
    points = camera.to_world(pixels, surface)
    heights = np.r_[np.zeros(false), random.uniform(4, 12, raised), np.zeros(count - false - raised)]
    places = points + (camera.position - points) * (heights / (camera.position[2] - points[:, 2]))[:, None]
    places = places[:, :2] + random.normal(0, 0.3, (count, 2))
    places[:false] += random.normal(0, 20, (false, 2))
    return Matches(pixels, places, np.ones(count))


def fitted(matches, known=KNOWN, fine=True):
    assumed = Camera(SIZE, 58, (0, 0, 1), pitch_deg=-75)
    fit = adjust(Pose(first_camera(matches, assumed)), matches, Noise(5, 60), known)
    for tolerance in (2, 1, 0.5):
        fit = adjust(fit.pose, matches, Noise(tolerance, 60), known, fine=fine)
    return fit


def worst_miss(fit, camera, surface=GROUND):
    pixels = pixel_centres((4, 3)).astype(float) * 200
    return np.linalg.norm((fit.pose.to_world(pixels) - camera.to_world(pixels, surface))[..., :2], axis=-1).max()


def test_a_tilted_view_is_recovered_despite_outliers():
    camera = fitted(matches_of(OBLIQUE, false=40, count=150), fine=False).pose.camera
    assert math.dist(camera.position, OBLIQUE.position) < 5
    assert math.dist(camera.target, OBLIQUE.target) < 0.3


def test_roofs_agree_along_their_rays_and_false_matches_do_not():
    fit = fitted(matches_of(OBLIQUE, raised=70, false=50))
    agrees = fit.log_odds > MatchConfig().agreeing_log_odds
    assert agrees[:50].mean() < 0.1 and agrees[50:120].mean() > 0.7 and agrees[120:].all()
    assert worst_miss(fit, OBLIQUE) < 1.5


def test_a_hill_is_fitted():
    assert worst_miss(fitted(matches_of(OBLIQUE, HILL, false=40)), OBLIQUE, HILL) < 1.5


@pytest.mark.parametrize("datum", [0, -31, 2400])
def test_a_terrain_models_datum_does_not_matter(datum):
    terrain = replace(HILL, values=HILL.values + datum)
    matches = matches_of(OBLIQUE, HILL, count=40)
    assert worst_miss(fitted(matches, replace(KNOWN, terrain=terrain)), OBLIQUE, HILL) < 1


@pytest.mark.parametrize("tagged", [False, True])
def test_a_bent_lens_is_fitted_or_taken_from_its_maker(tagged):
    camera = replace(Camera.aimed((400, 300), 150, 10, 20, 70, SIZE), distortion=(-0.25, 0.06))
    prior = Prior(focal_length=camera.focal_length, distortion=camera.distortion) if tagged else Prior()
    fit = fitted(matches_of(camera, false=40), replace(KNOWN, prior=prior))
    assert worst_miss(fit, camera) < 1
    assert fit.pose.camera.distortion == camera.distortion if tagged else fit.pose.camera.distortion[0] < -0.1


def test_a_recorded_height_settles_what_a_flat_view_from_above_cannot():
    camera = Camera.aimed((400, 300), 120, 0, 0, 35, SIZE)
    matches, height = matches_of(camera), camera.position[2]
    alone, told = fitted(matches), fitted(matches, replace(KNOWN, prior=Prior(height=height)))
    assert abs(told.pose.camera.position[2] - height) < abs(alone.pose.camera.position[2] - height) / 2


def test_gps_counts_only_where_the_picture_agrees():
    matches, (x, y, _) = matches_of(OBLIQUE, false=40), OBLIQUE.position
    alone, true, false = (
        fitted(matches, replace(KNOWN, prior=Prior(position))) for position in (None, (x + 3, y), (x + 150, y))
    )
    assert (true.against_gps, false.against_gps) == (False, True)
    assert true.position_error < alone.position_error and true.gps_density > 100 * false.gps_density
    assert math.dist(false.pose.camera.position, alone.pose.camera.position) < 0.01


def test_a_ray_ends_on_the_first_hill_in_its_way():
    ridge = HeightGrid(np.tile([0.0, 0, 30, 0, 0, 0, 0, 0], (2, 1)), scaling(10))
    rays = np.array([[1, 0, -1.0], [1, 0, -0.3], [1, 0, 0.1]])
    near, far, sky = ridge.meet(np.array([0, 10, 45.0]), rays)
    np.testing.assert_allclose(near, (22.5, 10, 22.5), atol=0.05)
    np.testing.assert_allclose(far, lift(np.array([150.0, 10]), ridge), atol=0.05)
    assert np.isnan(sky).all()
