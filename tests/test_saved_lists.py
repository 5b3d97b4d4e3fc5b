"""Lists of points from every release, and after other programs have been at them."""

import json
import random
from dataclasses import replace
from pathlib import Path

import pytest
from test_exports import LOST, gdal, needs_gdal

from crosspin import InputError, Location, export, read_points

STORED = Path(__file__).parent / "stored"


def point(name, row, lon=120.72012345, status="verified"):
    lat = round(24.26012345 + row / 1000, 8)
    corners = [(round(lon + x * 1e-4, 8), round(lat + y * 1e-4, 8)) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
    footprint = tuple((x - 360 * (x > 180), y) for x, y in corners)
    box = {
        "x": 2.0,
        "y": 2.0,
        "x1": 1.0,
        "y1": 1.0,
        "x2": 3.0,
        "y2": 3.0,
        "outline": ((1.0, 1.0), (3.0, 1.0), (2.5, 3.0)),
    }
    return Location(id=name, status=status, backend="auto", lat=lat, lon=lon, radius_m=2.2, footprint=footprint, **box)


POINTS = [point("A", 0), replace(LOST, message="None."), point("B", 1, status="guess"), point("Cé", 2)]


def assert_same(opened, expected, within=0.0):
    assert [replace(one, footprint=()) for one in opened] == [replace(one, footprint=()) for one in expected]
    for one, other in zip(opened, expected, strict=True):
        corners, wanted = ([value for corner in sorted(each.footprint) for value in corner] for each in (one, other))
        assert corners == pytest.approx(wanted, abs=within + 1e-10)


@pytest.fixture
def edited(tmp_path):
    """Saves points, lets `edit` change the features, and opens the result as a GIS would leave it."""

    def save_edit_open(points, edit=lambda features: None, version=3):
        export(points, path := tmp_path / "list.geojson")
        features = json.loads(path.read_text("utf-8"))["features"]
        columns = {name for feature in features for name in feature["properties"]} - (
            {"uid"} if version == 2 else set()
        )
        for feature in features:
            feature["properties"] = {name: feature["properties"].get(name) for name in columns}
        edit(features)
        path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
        return read_points(path)

    return save_edit_open


def test_a_saved_list_opens_whole(locator, town, tmp_path):
    points = [*POINTS, locator.locate(town.photo, town.click, town.reference)]
    export(points, path := tmp_path / "list.geojson")
    assert_same(opened := read_points(path), points)
    assert [one.uid for one in opened] == [one.uid for one in points]


@pytest.mark.parametrize("name", ["points-1.geojson", "points-2.geojson"])
def test_a_list_from_an_earlier_release_opens_whole(name):
    features = json.loads((STORED / name).read_text("utf-8"))["features"]
    rings = {
        one["properties"]["footprint_of"]: one["geometry"] for one in features if "footprint_of" in one["properties"]
    }
    opened = read_points(STORED / name)
    assert len(opened) == len(features) - len(rings) == len({one.uid for one in opened})
    for index, (one, feature) in enumerate(zip(opened, features, strict=False)):
        assert {field: getattr(one, field) for field in feature["properties"]} == feature["properties"]
        assert list(map(list, one.outline)) == feature.get("crosspin_outline", [])
        assert list(map(list, one.footprint)) == (rings[index]["coordinates"][0][:-1] if index in rings else [])


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("named", [True, False])
def test_footprints_stay_with_their_points_through_any_edit(version, named, edited):
    chance = random.Random(0)
    points = [point(f"P{row}" if named else None, row) for row in range(5)]
    points[2] = replace(points[2], footprint=(), outline=(), x1=None, y1=None, x2=None, y2=None)
    for _ in range(40):
        kept = chance.sample(range(5), chance.randint(1, 5))
        names = [chance.choice([points[index].id, "P0", "new"]) for index in kept]

        def edit(features, kept=kept, names=names):
            features[:5] = [features[index] for index in kept]
            for feature, name in zip(features, names, strict=False):
                feature["properties"]["id"] = name

        expected = [replace(points[index], id=name) for index, name in zip(kept, names, strict=True)]
        assert_same(edited(points, edit, version), expected)


@pytest.mark.parametrize("version", [2, 3])
def test_one_answer_under_two_names_is_two_points(version, edited):
    points = [POINTS[0], replace(POINTS[0], id="again")]
    assert_same(opened := edited(points, version=version), points)
    assert opened[0].uid != opened[1].uid


@needs_gdal
@pytest.mark.parametrize(
    "options",
    [
        "-lco COORDINATE_PRECISION=7",
        "-lco COORDINATE_PRECISION=5",
        "-lco RFC7946=YES",
        "-t_srs EPSG:3857",
        "-nlt PROMOTE_TO_MULTI -dim XYZ",
        "-fieldTypeToString All",
    ],
)
def test_a_list_that_went_through_gdal(options, tmp_path):
    export(POINTS, tmp_path / "list.geojson")
    gdal("ogr2ogr", tmp_path / "list.gpkg", tmp_path / "list.geojson")
    gdal("ogr2ogr", path := tmp_path / "back.geojson", tmp_path / "list.gpkg", *options.split())
    assert_same(opened := read_points(path), POINTS, within=1e-5)
    assert [one.uid for one in opened] == [one.uid for one in POINTS]


def test_a_name_that_became_a_number(edited):
    assert edited(POINTS, lambda features: features[0]["properties"].update(id=12))[0].id == "12"


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("step", [0.001, 0.000004])
def test_a_point_that_was_moved_in_another_program_is_no_longer_verified(step, version, edited):
    def move(features):
        features[0]["geometry"]["coordinates"][1] += step

    moved, *others = edited(POINTS, move, version)
    assert (moved.status, moved.found_by, moved.radius_m, moved.footprint) == ("guess", "manual", None, ())
    assert (moved.lat, moved.uid) == (POINTS[0].lat + step, POINTS[0].uid)
    assert_same(others, POINTS[1:])


def test_a_point_that_was_drawn_in_another_program_is_manual(edited):
    drawn = {"properties": {"id": "Gate", "status": None}, "geometry": {"type": "Point", "coordinates": [120.7, 24.2]}}
    added = edited(POINTS, lambda features: features.append(drawn))[-1]
    assert (added.id, added.status, added.found_by, added.lat, added.lon) == ("Gate", "guess", "manual", 24.2, 120.7)


def test_a_footprint_on_the_antimeridian_is_cut_and_joined_again(edited):
    points, seen = [point("Fiji", 0, lon=179.99995)], []
    assert_same(edited(points, seen.extend), points)
    sides = [sorted({lon for lon, _ in polygon[0]}) for polygon in seen[1]["geometry"]["coordinates"]]
    assert sides == [pytest.approx([179.99985, 180], abs=1e-9), pytest.approx([-180, -179.99995], abs=1e-9)]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[]", "not a list of points that Crosspin saved"),
        ('{"features": [{"properties": {"name": "x"}, "geometry": null}]}', "not a list of points that Crosspin saved"),
        ("id,lat\n", "not GeoJSON"),
        ("{", "cut short or damaged"),
        ('{"crosspin_format": 99, "features": []}', "update Crosspin"),
        ('{"crosspin_format": 1, "features": [{"properties": {}, "geometry": null}]}', "Feature 1 .* lacks a status"),
        ('{"features": [{"properties": {"status": "guess", "backend": "a", "x": %s}}]}' % ("9" * 400), "its x is not"),
    ],
    ids=range(7),
)
def test_a_list_that_cannot_be_opened_says_why(text, complaint, tmp_path):
    (path := tmp_path / "list.geojson").write_text(text)
    with pytest.raises(InputError, match=complaint):
        read_points(path)


def test_any_mangled_list_opens_or_gets_one_line(edited):
    chance = random.Random(0)
    junk = [None, "", "x", 1, -1e300, 10**400, [], [[]], [[[1]]], {}, {"type": "Polygon"}, True, float("nan")]

    def mangle(node):
        key = chance.choice(sorted(node) if isinstance(node, dict) else range(len(node)))
        if isinstance(node[key], dict | list) and node[key] and chance.random() < 0.85:
            mangle(node[key])
        else:
            node[key] = chance.choice(junk)

    outcomes = set()
    for _ in range(400):
        try:
            outcomes.add(len(edited([*POINTS, point("Fiji", 0, lon=179.99995)], mangle, chance.choice((2, 3)))))
        except InputError:
            outcomes.add("refused")
    assert {5, "refused"} <= outcomes
