import csv
import json
import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio
from PIL import Image

from crosspin import InputError, Location, export, read_points
from crosspin.geo.notation import notations

NAME = "<b>Hall</b> & \"yard\" ]]> =1+1 'é'"
LOST = Location(id="lost", status="not_found", backend="auto", message="Nothing\x01here \udce9")
needs_gdal = pytest.mark.skipif(
    not (shutil.which("ogrinfo") or os.environ.get("CI")), reason="no GDAL programs on PATH"
)


@pytest.fixture(scope="module")
def found(locator, town):
    return replace(locator.locate(town.photo, town.click, town.reference), id=NAME)


def gdal(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True)
    assert "Warning" not in done.stderr
    return done.stdout


@needs_gdal
@pytest.mark.parametrize(
    ("suffix", "layers"),
    [
        (".geojson", ["out"]),
        (".kml", ["points", "footprints"]),
        (".gpkg", ["points", "footprints"]),
        (".gpx", ["waypoints"]),
    ],
)
def test_gdal_opens_each_format_at_the_right_place(suffix, layers, found, tmp_path):
    export([found, LOST], path := tmp_path / f"out{suffix}")
    assert "POINT" in gdal("ogrinfo", "-al", path)
    features = [
        feature
        for layer in layers
        for feature in json.loads(gdal("ogr2ogr", "-f", "GeoJSON", "/vsistdout/", path, layer))["features"]
    ]
    shapes = {feature["geometry"]["type"]: feature for feature in features if feature["geometry"]}
    assert shapes["Point"]["geometry"]["coordinates"][:2] == pytest.approx([found.lon, found.lat], abs=1e-7)
    told = " ".join(map(str, shapes["Point"]["properties"].values()))
    assert all(
        str(fact) in told for fact in (NAME, "verified", found.radius_m, "photo.jpg", "reference.tif", found.checkpoint)
    )
    if suffix != ".gpx":
        ring = np.array(shapes["Polygon"]["geometry"]["coordinates"][0])[:, :2]
        assert (ring.min(0) < (found.lon, found.lat)).all() and (ring.max(0) > (found.lon, found.lat)).all()
        assert len(features) == 3


@needs_gdal
@pytest.mark.parametrize("layer", [None, "Warped photo"])
def test_gdal_opens_a_layer_around_the_answer(layer, found, tmp_path):
    export(found, path := tmp_path / "layer.tif", layer)
    extent = np.array(json.loads(gdal("gdalinfo", "-json", path))["wgs84Extent"]["coordinates"][0])
    assert (extent.min(0) < (found.lon, found.lat)).all() and (extent.max(0) > (found.lon, found.lat)).all()
    assert np.ptp(extent[:, 1]) < 0.004


def test_the_warped_photo_lies_on_what_it_shows(found, town, tmp_path):
    export(found, path := tmp_path / "layer.tif", "warped photo")
    with rasterio.open(path) as layer, rasterio.open(town.reference) as reference:
        seen = layer.read()
        under = reference.read(window=reference.window(*layer.bounds), out_shape=seen.shape[1:], boundless=True)
    covered = seen[3] == 255
    assert np.corrcoef(seen[0][covered], under[0][covered])[0, 1] > 0.5


def test_cursor_on_target_has_the_place_and_its_error(found, tmp_path):
    export(found, path := tmp_path / "one.cot")
    event = ElementTree.parse(path).getroot()
    assert [float(event.find("point").get(name)) for name in ("lat", "lon", "ce")] == [
        found.lat,
        found.lon,
        found.radius_m,
    ]
    assert event.find("detail/contact").get("callsign") == f"{NAME} (verified)"
    export([found, replace(found, id="other"), LOST], path)
    assert len({event.get("uid") for event in ElementTree.parse(path).getroot()}) == 2


def test_a_format_of_places_names_what_it_leaves_out(found, tmp_path):
    export([found, LOST], path := tmp_path / "out.gpx")
    assert "lost (not_found)" in ElementTree.parse(path).findtext("{*}metadata/{*}desc")
    with pytest.raises(InputError, match="no result has a latitude"):
        export(LOST, path)
    assert NAME in ElementTree.parse(path).findtext("{*}wpt/{*}name")


def test_csv_has_every_result(found, tmp_path):
    export([found, LOST], path := tmp_path / "out.csv")
    assert [row["id"] for row in csv.DictReader(path.read_text("utf-8").splitlines())] == [NAME, "lost"]


def test_the_figure_shows_photo_and_map(found, tmp_path):
    export(found, path := tmp_path / "figure.png", "Likelihood")
    figure = np.asarray(Image.open(path))
    assert all((half == (255, 40, 140)).all(-1).any() for half in np.array_split(figure, 2, axis=1))


def test_an_export_never_replaces_the_reference(locator, town, town_copy):
    location = locator.locate(town.photo, town.click, town_copy / "reference.tif")
    with pytest.raises(InputError, match="one of the inputs"):
        export(location, town_copy / "reference.tif")


def test_a_saved_list_opens_whole(found, tmp_path):
    export(points := [replace(LOST, message="None."), found], path := tmp_path / "list.geojson")
    opened = read_points(path)
    assert [replace(point, footprint=()) for point in opened] == [replace(point, footprint=()) for point in points]
    assert set(opened[1].footprint) == set(found.footprint)


def test_a_version_1_list_opens_whole():
    path = Path(__file__).parent / "stored" / "points-1.geojson"
    stored = [feature["properties"] for feature in json.loads(path.read_text())["features"]]
    assert [
        {name: getattr(point, name) for name in row} for point, row in zip(read_points(path), stored, strict=True)
    ] == stored


def test_a_point_that_was_moved_in_another_program_is_no_longer_verified(found, tmp_path):
    export(found, path := tmp_path / "list.geojson")
    collection = json.loads(path.read_text("utf-8"))
    collection["features"][0]["geometry"]["coordinates"][1] += 0.001
    path.write_text(json.dumps(collection))
    (point,) = read_points(path)
    assert (point.status, point.found_by, point.radius_m, point.lat) == ("guess", "manual", None, found.lat + 0.001)


@pytest.mark.parametrize(
    "text", ["[]", "{", '{"crosspin_format": 1, "features": [{"properties": {}, "geometry": null}]}']
)
def test_a_damaged_list_is_refused(text, tmp_path):
    (path := tmp_path / "list.geojson").write_text(text)
    with pytest.raises(InputError, match="is damaged"):
        read_points(path)


def test_a_footprint_on_the_antimeridian_stays_small():
    corners = ((179.9999, 10), (179.9999, 10.0002), (-179.9999, 10.0002), (-179.9999, 10))
    ring = Location(status="guess", backend="auto", lat=10.0001, lon=179.99995, footprint=corners).ring
    assert np.ptp(ring, axis=0) == pytest.approx([0.0002, 0.0002], abs=1e-9)


# From GeographicLib's GeoConvert.
@pytest.mark.parametrize(
    ("lat", "lon", "mgrs"),
    [
        (48.85826, 2.2945, "31UDQ4825111939"),
        (-33.8568, 151.2153, "56HLH3490052288"),
        (60.3913, 5.3221, "32VKN9735300648"),
        (78.2232, 15.6267, "33XWG1427883355"),
        (38.8895, -77.0353, "18SUJ2347806483"),
        (-0.0001, 179.9999, "60MZE3396799988"),
    ],
)
def test_mgrs(lat, lon, mgrs):
    assert notations(lat, lon)["MGRS"].replace(" ", "") == mgrs


def test_seconds_round_up_into_minutes_and_the_poles_have_no_grid():
    assert notations(-85.9999999, 0.5) == {"Decimal": "-86.000000, 0.500000", "DMS": "86°00'00.00\"S 0°30'00.00\"E"}
