"""Where a map lies: datums, the user's own placement, control points, and the files that make it up."""

import csv
import json
import math
import os
import shutil

import numpy as np
import pytest
from PIL import Image
from pyproj import CRS, Transformer
from rasterio.control import GroundControlPoint
from rasterio.transform import from_origin
from test_photo import STORED, UPRIGHT

from crosspin import InputError, Locator
from crosspin.geo.georeference import WGS84
from crosspin.geo.transforms import resize
from crosspin.hints import Placement
from crosspin.maps.file import FileReference

TOWN_BOUNDS = (412_000, 6_679_680, 412_320, 6_680_000)


def metres_from(reference, pixel, lat, lon):
    return WGS84.inv(*reference.georeference.to_lonlat(pixel), lon, lat)[2]


@pytest.fixture
def map_at(write_raster):
    def write(crs, lat, lon):
        corner = Transformer.from_crs(CRS(crs).geodetic_crs, crs, always_xy=True).transform(lon, lat)
        return write_raster(UPRIGHT, crs=crs, transform=from_origin(*corner, 0.5, 0.5))

    return write


@pytest.mark.parametrize(
    ("crs", "lat", "lon"),
    [
        ("EPSG:3828", 24.26, 120.72),  # TWD67
        ("EPSG:2383", 34, 114),  # Xian 1980
        ("+proj=utm +zone=33 +ellps=bessel", 48, 15),
        ("EPSG:2436", 30, 118),  # Beijing 1954, whose shifts are each for one oil field.
        ("EPSG:6984", 32, 35),  # On GRS80, but offset on purpose.
    ],
)
def test_a_datum_without_a_shift_gives_no_latitude_but_keeps_its_scale(crs, lat, lon, map_at):
    reference = FileReference(map_at(crs, lat, lon))
    assert reference.georeference is None
    assert "+towgs84=" in reference.why_no_coordinates
    assert reference.metres_per_pixel == pytest.approx(0.5, rel=0.01)


def test_the_shift_can_be_supplied_as_the_message_says(write_raster):
    path = write_raster(UPRIGHT, crs="EPSG:3828", transform=from_origin(220_800, 2_684_200, 0.5, 0.5))
    advice = FileReference(path).why_no_coordinates.split('"')[1]
    shifted = FileReference(path, Placement(advice.replace("DX,DY,DZ", "-752,-358,-179")))
    assert metres_from(shifted, (0, 0), 24.261334, 120.720580) < 5


@pytest.mark.parametrize(
    ("crs", "lat", "lon"),
    [
        ("EPSG:4547", 30, 114),  # CGCS2000
        ("EPSG:6634", 21.3, -157.8),  # NAD83(PA11)
        ("EPSG:25832", 50, 9),
        ("EPSG:7855", -37.8, 145),
        ("+proj=utm +zone=33 +ellps=GRS80", 48, 15),
        ("+proj=sinu +R=6371007.181", 5, 15),
    ],
)
def test_datums_that_are_wgs84_to_within_metres_keep_working(crs, lat, lon, map_at):
    reference = FileReference(map_at(crs, lat, lon))
    assert metres_from(reference, (0, 0), lat, lon) < 3
    assert reference.georeference.error_m == 0


@pytest.mark.parametrize(
    ("crs", "lat", "lon"),
    [
        ("EPSG:27700", 52, -1),
        ("EPSG:2100", 38, 24),
        ("EPSG:31467", 50, 9),
        ("EPSG:2056", 47, 8),
        ("EPSG:23030", 40, -3),
    ],
)
def test_a_known_shift_is_applied(crs, lat, lon, map_at):
    assert 50 < metres_from(FileReference(map_at(crs, lat, lon)), (0, 0), lat, lon) < 400


def test_a_rough_shift_widens_the_radius(map_at):
    georeference = FileReference(map_at("EPSG:20137", 9, 39)).georeference  # Adindan
    assert 3 < georeference.error_m < 20
    assert "approximate" in georeference.caveat


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", STORED)
def test_bounds_are_those_of_the_picture_as_a_viewer_shows_it(orientation, suffix, write_photo):
    path = write_photo(STORED[orientation], f"map.{suffix}", orientation)
    for placement in (Placement("EPSG:32633", (5e5, 5e6, 5e5 + 128, 5e6 + 96)), Placement(metres_per_pixel=1)):
        reference = FileReference(path, placement)
        assert reference.up_heading_deg == pytest.approx(0, abs=0.01)
        shown = reference.read((0, 0, *reference.plane_size), (128, 96)).picture
        assert np.abs(shown.astype(int) - UPRIGHT).mean() < 8


def test_a_turned_map_placed_by_bounds_gives_the_same_answer(locator, town, write_photo):
    path = write_photo(np.rot90(town.pixels), "map.jpg", orientation=6)
    found = locator.locate(town.photo, town.click, path, crs="EPSG:32728", bounds=TOWN_BOUNDS)
    assert (found.status, town.metres_off(found.lat, found.lon) < 1) == ("verified", True)
    assert math.dist((1280 - found.y, found.x), town.true_point) < 4  # Pixels stay those of the file.


@pytest.mark.parametrize(
    ("crs", "bounds", "complaint"),
    [
        ("EPSG:3857", (120.71, 24.25, 120.72, 24.26), "impossible scale.*degrees"),
        ("EPSG:32633", (15, 42, 15.5, 42.4), "impossible scale.*degrees"),
        ("EPSG:2263", (-74, 40.7, -73.99, 40.71), "foot.*impossible scale"),
        (None, (15, 42, 15.0001, 42.01), "stretch it"),
    ],
)
def test_a_placement_with_an_impossible_scale_is_refused(crs, bounds, complaint, write_photo):
    with pytest.raises(InputError, match=complaint):
        FileReference(write_photo(UPRIGHT), Placement(crs, bounds))


def test_a_file_with_an_impossible_scale_gives_no_latitude(write_raster):
    path = write_raster(UPRIGHT, crs="EPSG:3857", transform=from_origin(120.7, 24.2, 1e-5, 1e-5))
    assert "impossible scale" in FileReference(path).why_no_coordinates


def test_negative_northings(write_raster):
    def at(crs, northing):
        return FileReference(write_raster(UPRIGHT, crs=crs, transform=from_origin(334_000, northing, 0.5, 0.5)))

    assert metres_from(at("EPSG:32656", -3_750_000), (0, 0), -33.877291, 151.205137) < 0.2
    assert metres_from(at("EPSG:32756", 13_750_000), (0, 0), 33.877291, 151.205137) < 0.2
    assert "impossible" in at("EPSG:26913", -3_750_000).why_no_coordinates  # NAD83 is not of the south.


def controlled(write_raster, west=10.0, extra=(), corners=((0, 0), (128, 0), (0, 96), (128, 96))):
    """`extra` are a pixel, and the pixel whose coordinates it was given."""
    pairs = [(corner, corner) for corner in corners] + list(extra)
    points = [
        GroundControlPoint(y, x, (west + across * 1e-5 + 180) % 360 - 180, -16.8 - down * 1e-5)
        for (x, y), (across, down) in pairs
    ]
    return FileReference(write_raster(UPRIGHT, crs="EPSG:4326", gcps=points))


@pytest.mark.parametrize("west", [10.0, 179.9995])
@pytest.mark.parametrize(
    "extra",
    [[], [((0, 0), (0, 0))], [((128, 96), (128.5, 96))], [((60, 50), (60, 50)), ((60.1, 50), (60, 50.8))]],
    ids=["once", "twice", "twice, a little apart", "nearly one pixel"],
)
def test_control_points_across_180_or_picked_twice(west, extra, write_raster):
    reference = controlled(write_raster, west, extra)
    for x, y in ((20, 40), (100, 10), (64, 70)):
        assert metres_from(reference, (x, y), -16.8 - y * 1e-5, west + x * 1e-5) < 0.6


def test_control_points_of_the_whole_world_stay_as_they_are(write_raster):
    points = [GroundControlPoint(y, x, x * 2.5 - 160, 48 - y) for x in (0, 64, 128) for y in (0, 96)]
    georeference = FileReference(write_raster(UPRIGHT, crs="EPSG:4326", gcps=points)).georeference
    np.testing.assert_allclose(georeference.to_lonlat((100, 40)), (90, 8), atol=1e-6)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"extra": [((0, 0), (40, 30))]}, "1 and 5 contradict"),
        ({"corners": [(0, 0), (64, 48), (128, 96)]}, "not in one line"),
        ({"corners": [(0, 0), (0, 0), (128, 96)]}, "three different"),
    ],
)
def test_control_points_that_place_nothing_are_named(options, complaint, write_raster):
    assert complaint in controlled(write_raster, **options).why_no_coordinates


def write_sidecar(path, ending, west):
    if ending == ".tab":
        corners = ",\n".join(
            f'({west + x / 4},{6_680_000 - y / 4}) ({x},{y}) Label "Pt"' for x, y in ((0, 0), (1280, 0), (0, 1280))
        )
        system = 'CoordSys Earth Projection 8, 104, "m", -15, 0, 0.9996, 500000, 10000000'
        text = f'!table\n!version 300\n\nDefinition Table\nFile "{path.name}"\nType "RASTER"\n{corners}\n{system}\n'
    else:
        text = f"0.25\n0\n0\n-0.25\n{west + 0.125}\n6679999.875\n"
    path.with_suffix(ending).write_text(text)
    path.with_suffix(".prj").write_text(CRS("EPSG:32728").to_wkt("WKT1_ESRI"))


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("m.jpg", ".jpw"),
        ("m.jpeg", ".jpegw"),
        ("m.tiff", ".tiffw"),
        ("m.bmp", ".bpw"),
        ("m.tif", ".tab"),
        ("M.PNG", ".PGW"),
    ],
)
def test_a_changed_sidecar_is_seen(name, ending, locator, town, tmp_path):
    Image.fromarray(town.pixels).save(path := tmp_path / name)
    misses = []
    for west in (413_000, 412_000):
        write_sidecar(path, ending, west)
        found = locator.locate(town.photo, town.click, path, backend="recot")
        misses.append(town.metres_off(found.lat, found.lon))
    assert misses == pytest.approx([1000, 0], abs=15)


def test_a_maps_identity_follows_its_files_and_not_their_names(tmp_path):
    def identity(name, west=412_000):
        Image.fromarray(UPRIGHT).save(path := tmp_path / name)
        write_sidecar(path, ".jpw", west)
        return FileReference(path).identity

    first = identity("a.jpg")
    (tmp_path / "a.txt").write_text("notes")
    assert first == identity("a.jpg") == identity("other.jpg") != identity("a.jpg", 413_000)
    identity("a.jpg")
    (tmp_path / "a.prj").write_text(CRS("EPSG:32729").to_wkt())
    assert FileReference(tmp_path / "a.jpg").identity != first


def test_a_killed_batch_starts_again_once_its_world_file_is_corrected(crosspin, town, tmp_path, monkeypatch):
    Image.fromarray(town.pixels).save(path := tmp_path / "m.jpg")
    rows = [f"{town.photo},m.jpg,{case.click[0]},{case.click[1]}" for case in town.cases[:2]]
    (listing := tmp_path / "in.csv").write_text("\n".join(["photo,reference,click_x,click_y", *rows]))
    command, calls, locate = ("batch", listing, "--out", tmp_path / "out.csv", "--backend", "recot"), [], Locator.locate

    def interrupt_the_second(*arguments, **options):
        calls.append(1)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return locate(*arguments, **options)

    monkeypatch.setattr(Locator, "locate", interrupt_the_second)
    for west, status in ((413_000, 130), (412_000, 0)):
        write_sidecar(path, ".jpw", west)
        assert crosspin(*command).status == status
    results = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    for row, case in zip(results, town.cases[:2], strict=True):
        assert town.metres_off(float(row["lat"]), float(row["lon"]), case) < 15


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="other systems have no such names")
def test_names_that_are_not_utf8(crosspin, town, tmp_path):
    (folder := tmp_path / os.fsdecode(b"\xe9t\xe9")).mkdir()
    photo, reference = (folder / os.fsdecode(name) for name in (b"caf\xe9.jpg", b"carte \xe9.png"))
    shutil.copy(town.photo, photo)
    Image.fromarray(resize(town.pixels, (1280, 1280))).save(reference)
    write_sidecar(reference, ".pgw", 412_000)
    for out in ("r.gpkg", "r.gpkg", "r.png", "r.tif"):
        result = crosspin(
            "locate", photo, reference, "--click", "{},{}".format(*town.click), "--json", "--out", folder / out
        )
        found = json.loads(result.out)
        assert (found["photo"], town.metres_off(found["lat"], found["lon"]) < 1.5) == ("caf?.jpg", True)
