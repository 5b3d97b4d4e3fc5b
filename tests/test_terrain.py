"""Terrain models as they come, and the elevations that results get from them."""

import csv
import json
import sqlite3
import zipfile
from contextlib import closing
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pyproj
import pytest
import rasterio
from rasterio.transform import Affine, from_origin

from crosspin import Hints, InputError, export, read_points
from crosspin.backends.inputs import Inputs
from crosspin.backends.prior import Prior
from crosspin.backends.protocol import Task
from crosspin.backends.revise import move
from crosspin.backends.window import Workspace
from crosspin.cli.batch import _row_keys
from crosspin.evaluation.cases import read_cases
from crosspin.geo.transforms import apply, pixel_centres, scaling
from crosspin.geo.voids import fill_voids
from crosspin.maps.file import FileReference
from crosspin.maps.terrain import MOST_CELLS, Terrain

LAT, LON, FOOT = 40.75, -73.98, 0.3048
UTM, STATE_PLANE = "EPSG:32618", "EPSG:2263"
SIDE = 120
BOX = (0, 0, 200, 200)


def slope(lat, lon, origin=(LAT, LON)):
    """The true ground, in metres."""
    return 300 + 20_000 * (lat - origin[0]) + 8_000 * ((lon - origin[1] + 180) % 360 - 180)


def grid(crs, step, side, origin=(LAT, LON), turn=0):
    """Around a place."""
    centre = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(*origin[::-1])
    steps = Affine.translation(*centre), Affine.rotation(turn), Affine.scale(step, -step)
    matrix = np.linalg.multi_dot([*np.reshape(steps, (3, 3, 3)), scaling(1, -side / 2)])
    return Affine(*matrix[:2].ravel())


@pytest.fixture
def write_terrain(write_raster):
    def write(crs=UTM, step=4, store=lambda metres: metres.astype("f4"), origin=(LAT, LON), turn=0, band=(), **options):
        transform = grid(crs, step, SIDE, origin, turn)
        places = np.moveaxis(apply(np.reshape(transform, (3, 3)), pixel_centres((SIDE, SIDE))), -1, 0)
        lon, lat = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(*places)
        path = write_raster(store(slope(lat, lon, origin)), "dem.tif", crs, transform, **options)
        with rasterio.open(path, "r+") as dataset:
            for name, value in dict(band).items():
                setattr(dataset, name, value)
        return path

    return write


@pytest.fixture
def write_map(write_raster):
    """200 m a side, and turned."""

    def write(crs=UTM, origin=(LAT, LON)):
        pixels = np.full((400, 400, 3), 99, np.uint8)
        return FileReference(write_raster(pixels, "map.tif", crs, grid(crs, 0.5, 400, origin, 20)))

    return write


def surface_errors(terrain, reference, origin=(LAT, LON)):
    places = np.random.default_rng(0).uniform(10, 190, (500, 2))
    lon, lat = reference.georeference.to_lonlat(apply(reference.to_file, places)).T
    return np.abs(terrain.surface(reference, BOX).heights(places) - slope(lat, lon, origin))


def in_feet(metres):
    return (metres / FOOT).astype("f4")


def with_hole(fill, dtype="f4", scale=1):
    def store(metres):
        values = (metres * scale).round(0 if "i" in dtype or "u" in dtype else 6).astype(dtype)
        values[52:68, 52:68] = fill
        return values

    return store


MODELS = {
    "the map's CRS": {},
    "turned": {"turn": 35},
    "geographic": {"crs": "EPSG:4326", "step": 1 / 3600},
    "geographic, with a geoid": {"crs": "EPSG:4326+3855", "step": 1 / 3600},
    "web Mercator": {"crs": "EPSG:3857"},
    "feet by the band": {"store": in_feet, "band": {"units": ["ft"]}},
    "feet in words": {"crs": STATE_PLANE, "step": 12, "store": in_feet, "band": {"units": ["US survey foot"]}},
    "feet by the CRS": {"crs": "EPSG:2263+6360", "step": 12, "store": in_feet},
    "feet in GeoTIFF 1.0": {"crs": "EPSG:26918+6360", "store": in_feet, "geotiff_version": "1.0"},
    "metres over feet": {"crs": "EPSG:2263+5703", "step": 12},
    "metres by the band, over feet": {"crs": STATE_PLANE, "step": 12, "band": {"units": ["Meters (NAVD88)"]}},
    "depths": {"crs": "EPSG:32618+5715", "store": lambda metres: -metres},
    "scale and offset": {
        "store": lambda metres: ((metres - 200) * 100).round().astype("u2"),
        "band": {"scales": [0.01], "offsets": [200]},
    },
    "a named band": {
        "store": lambda metres: np.dstack([metres * 0 + 1, metres]),
        "band": {"descriptions": ["Uncertainty", "Elevation"]},
    },
}


@pytest.mark.parametrize("kind", MODELS)
def test_any_model_gives_the_same_metres(kind, write_terrain, write_map):
    terrain, reference = Terrain(write_terrain(**MODELS[kind])), write_map()
    terrain.check_touches(reference)
    assert terrain.elevation(LAT + 3e-4, LON - 5e-4) == pytest.approx(slope(LAT + 3e-4, LON - 5e-4), abs=0.02)
    assert surface_errors(terrain, reference).max() < 0.02
    assert terrain.elevation(LAT + 1, LON) is None


@pytest.mark.parametrize(("origin", "zone"), [((-16.8, 179.9999), 32760), ((-16.8, 180.01), 32701)])
def test_longitudes_past_180(origin, zone, write_terrain, write_map):
    terrain, reference = Terrain(write_terrain("EPSG:4326", 1e-4, origin=origin)), write_map(f"EPSG:{zone}", origin)
    terrain.check_touches(reference)
    assert surface_errors(terrain, reference, origin).max() < 0.02


VOIDS = {
    "nodata": {"store": with_hole(12), "nodata": 12},
    "NaN": {"store": with_hole(np.nan)},
    "infinity": {"store": with_hole(np.inf)},
    "-9999": {"store": with_hole(-9999)},
    "-9999 beside another nodata": {"store": with_hole(-9999), "nodata": -32768},
    "the lowest float": {"store": with_hole(-3.4e38)},
    "the lowest double": {"store": with_hole(-1.79e308, "f8")},
    "a zero far below the rest": {"store": with_hole(0)},
    "9999 in feet": {"store": with_hole(9999, scale=1 / FOOT), "band": {"units": ["ft"]}},
    "-32768, scaled": {"store": with_hole(-32768, "i2", 80), "band": {"scales": [1 / 80]}},
    "65535, scaled": {"store": with_hole(65535, "u2", 100), "band": {"scales": [0.01]}},
    "alpha": {
        "store": lambda metres: np.dstack([with_hole(7)(metres), with_hole(0)(metres * 0 + 255)]),
        "colours": "gray alpha",
    },
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("kind", [*VOIDS, "mask"])
def test_a_void_has_no_elevation_and_is_bridged_in_a_surface(kind, write_terrain, write_map):
    path, reference = write_terrain(**VOIDS.get(kind, {"store": with_hole(7)})), write_map()
    if kind == "mask":
        with rasterio.open(path, "r+") as dataset:
            dataset.write_mask(dataset.read(1) != 7)
    terrain = Terrain(path)
    assert terrain.elevation(LAT, LON) is None
    across = [(terrain.elevation(lat, LON), slope(lat, LON)) for lat in LAT + np.linspace(0, 5e-4, 60)]
    assert max(abs(found - true) for found, true in across if found is not None) < 0.6
    assert surface_errors(terrain, reference).max() < 1
    assert terrain.surface(reference, (90, 90, 110, 110)) is None


def test_the_sea_is_not_a_void(write_terrain):
    assert Terrain(write_terrain(store=lambda metres: np.maximum(metres - 310, 0))).elevation(LAT, LON) == 0


def test_a_surface_goes_on_smoothly_past_the_models_edge(write_terrain, write_map):
    terrain, reference = Terrain(write_terrain()), write_map()
    wide = terrain.surface(reference, (-3000, -1000, 3000, 1000))
    assert max(wide.values.shape) == MOST_CELLS
    assert wide.values.min() > 230 and wide.values.max() < 370
    assert max(np.abs(np.diff(wide.values, axis=axis)).max() for axis in (0, 1)) < 8
    assert terrain.surface(reference, (5000, 5000, 6000, 6000)) is None
    assert terrain.surface(reference, (100, 100, 100, 100)).heights(np.full(2, 100)) == pytest.approx(300, abs=0.02)


def test_filled_voids_stay_within_the_known_heights():
    chance = np.random.default_rng(0)
    for _ in range(100):
        values = chance.uniform(100, 200, chance.integers(1, 40, 2))
        known = chance.random(values.shape) < chance.choice([0, 0.02, 0.5])
        known.flat[chance.integers(known.size)] = True
        filled = fill_voids(np.where(known, values, np.nan))
        assert (filled[known] == values[known]).all()
        assert values[known].min() - 1e-3 <= filled.min() and filled.max() <= values[known].max() + 1e-3


def test_of_a_huge_model_only_a_window_is_read(tmp_path, write_map):
    side, path = 200_000, tmp_path / "huge.tif"
    layout = {"tiled": True, "blockxsize": 512, "blockysize": 512, "sparse_ok": True, "nodata": -9999}
    with rasterio.open(path, "w", "GTiff", side, side, 1, UTM, grid(UTM, 0.25, side), "float32", **layout) as dataset:
        dataset.write(np.full((1024, 1024), 42, "f4"), 1, window=((side // 2 - 512, side // 2 + 512),) * 2)
    terrain = Terrain(path)
    assert terrain.elevation(LAT, LON) == pytest.approx(42)
    assert terrain.surface(write_map(), BOX).values == pytest.approx(42)


REFUSED = {
    "feet or in metres": {"crs": STATE_PLANE, "step": 12, "store": in_feet},
    "its CRS gives them in 'metre'": {"crs": "EPSG:32618+5703", "band": {"units": ["ft"]}},
    "'degrees', which is no unit": {"band": {"units": ["degrees"]}},
    "above any land": {"store": lambda metres: metres * 100},
    "is a colour picture": {"store": lambda metres: np.dstack([metres] * 3).astype("u1")},
    "has 4 bands": {"store": lambda metres: np.dstack([metres] * 4).astype("u2")},
    "such as a hillshade": {"store": lambda metres: (metres / 2).astype("u1")},
    "complex numbers": {"store": lambda metres: metres.astype("c8")},
    "does not touch map.tif: it lies around 40.7600": {"origin": (LAT + 0.01, LON)},
    "does not touch map.tif: it lies around -33": {"crs": "EPSG:32756", "origin": (-33.9, 151.2)},
}


@pytest.mark.parametrize("complaint", REFUSED)
def test_a_model_that_could_give_a_wrong_number_is_refused(complaint, write_terrain, write_map):
    with pytest.raises(InputError, match=complaint):
        Inputs().open_terrain(Hints(terrain=write_terrain(**REFUSED[complaint])), write_map())


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_files_that_are_no_terrain_model(write_terrain, write_raster, tmp_path):
    good, heights = write_terrain(), np.full((50, 50), 5, "f4")
    (tmp_path / "cut.tif").write_bytes(write_raster(np.ones((300, 300), "f4")).read_bytes()[:20_000])
    (tmp_path / "names.tif").write_text(f"<VRTDataset><SourceFilename>{good}</SourceFilename></VRTDataset>")
    (tmp_path / "side.tif").write_bytes(good.read_bytes())
    (tmp_path / "side.tif.ovr").write_text((tmp_path / "names.tif").read_text())
    for terrain, complaint in (
        (tmp_path / "none.tif", "terrain model .* does not exist"),
        (tmp_path / "cut.tif", "cut short"),
        (tmp_path / "names.tif", "a VRT, which names other files, .* use TIFF"),
        (tmp_path / "side.tif", "a VRT"),
        (write_raster(heights, "plain.tif", None, Affine.identity()), "cannot be placed: .* no georeference"),
        (write_raster(heights, "grid.tif", None, from_origin(9, 9, 1, 1)), "cannot be placed: .* which system"),
        (heights, "must be the path"),
        ("", "must be the path"),
    ):
        with pytest.raises(InputError, match=complaint):
            Inputs().open_terrain(Hints(terrain=terrain), None)


def test_a_map_without_a_place_cannot_have_terrain(write_terrain):
    inputs, hints = Inputs(), Hints(terrain=write_terrain(), metres_per_pixel=0.5)
    with pytest.raises(InputError, match="needs a georeferenced map"):
        inputs.open_terrain(hints, inputs.open_reference(np.zeros((64, 64, 3), np.uint8), hints))


def test_a_model_is_opened_once_and_cached_work_follows_its_content(write_terrain, write_map, town):
    inputs, reference, hints = Inputs(), write_map(), Hints(terrain=write_terrain())
    first = inputs.open_terrain(hints, reference)
    assert inputs.open_terrain(hints, reference) is first
    write_terrain(store=lambda metres: metres + 5)
    second = inputs.open_terrain(hints, reference)
    assert second.elevation(LAT, LON) == pytest.approx(305, abs=0.02)
    task = Task(inputs.open_photo(town.photo), reference, hints, Prior(), Workspace())
    tasks = [replace(task, terrain=terrain) for terrain in (None, first, second, first)]
    assert [one.once("work", None, lambda number=number: number) for number, one in enumerate(tasks)] == [0, 1, 2, 1]


@pytest.fixture
def write_town_terrain(town, write_raster):
    """On the map's own grid. It rises by a millimetre for each column."""

    def write(name="dem.tif", base=70.0):
        heights = np.broadcast_to(base + (np.arange(town.pixels.shape[1]) + 0.5) / 1000, town.pixels.shape[:2])
        return write_raster(heights.astype("f4"), name, town.crs, town.transform)

    return write


@pytest.mark.parametrize("backend", ["auto", "ocgnet", "recot"])
def test_every_backend_gives_the_elevation_of_its_answer(backend, locator, town, write_town_terrain):
    found = locator.locate(town.photo, town.click, town.reference, backend=backend, terrain=write_town_terrain())
    for one in (found, *found.runners_up):
        assert one.elevation_m == pytest.approx(70 + one.x / 1000, abs=0.006)


def test_an_answer_in_a_void_says_why_it_has_no_elevation(locator, town, write_town_terrain):
    found = locator.locate(town.photo, town.click, town.reference, terrain=write_town_terrain(base=np.nan))
    assert (found.status, found.elevation_m) == ("verified", None)
    assert "dem.tif has no height" in found.message


def test_exports_carry_it_but_claim_no_datum(locator, town, write_town_terrain, tmp_path):
    found = locator.locate(town.photo, town.click, town.reference, terrain=write_town_terrain())
    files = {end: tmp_path / f"out.{end}" for end in ("csv", "json", "geojson", "gpkg", "gpx", "kml", "cot", "zip")}
    for file in files.values():
        export(found, file)
    with closing(sqlite3.connect(files["gpkg"])) as database:
        told = [
            *database.execute("SELECT elevation_m FROM points").fetchone(),
            next(csv.DictReader(files["csv"].read_text("utf-8-sig").splitlines()))["elevation_m"],
            json.loads(files["json"].read_text("utf-8"))[0]["elevation_m"],
            read_points(files["geojson"])[0].elevation_m,
            ElementTree.parse(files["gpx"]).findtext("{*}wpt/{*}ele"),
            ElementTree.parse(files["kml"]).findtext(".//{*}Data[@name='elevation_m']/{*}value"),
        ]
    assert set(map(float, told)) == {found.elevation_m}
    assert ElementTree.parse(files["kml"]).findtext(".//{*}Point/{*}coordinates").count(",") == 1
    with zipfile.ZipFile(files["zip"]) as package:
        events = files["cot"].read_bytes(), package.read(package.namelist()[-1])
    assert {ElementTree.fromstring(event).find("point").get("hae") for event in events} == {"9999999"}
    assert move(found, (10, 10), FileReference(town.reference)).elevation_m is None


def test_the_model_is_never_written_over(crosspin, locator, town, write_town_terrain):
    content = (terrain := write_town_terrain()).read_bytes()
    done = crosspin("locate", town.photo, town.reference, "--click", "9,9", "--terrain", terrain, "--out", terrain)
    assert (done.status, "one of the inputs" in done.err) == (2, True)
    with pytest.raises(InputError, match="one of the inputs"):
        export(locator.locate(town.photo, town.click, town.reference, terrain=str(terrain)), terrain)
    assert terrain.read_bytes() == content


def test_a_batch_takes_it_from_beside_the_list(crosspin, locator, town, write_town_terrain, tmp_path):
    write_town_terrain()
    rows = [(town.photo, town.reference, *town.click, terrain) for terrain in ("dem.tif", "", "none.tif")]
    with (listing := tmp_path / "cases.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("photo", "reference", "click_x", "click_y", "terrain"), *rows])
    assert crosspin("batch", listing, "--out", tmp_path / "out.json", "--no-outlines").status == 1
    given, without, missing = json.loads((tmp_path / "out.json").read_text("utf-8"))
    assert given["elevation_m"] == pytest.approx(70 + given["x"] / 1000, abs=0.006)
    assert (without["status"], without["elevation_m"], missing["status"]) == ("verified", None, "error")

    before = _row_keys(locator, read_cases(listing), None)
    write_town_terrain(base=80)
    after = _row_keys(locator, read_cases(listing), None)
    assert [old == new for old, new in zip(before, after, strict=True)] == [False, True, True]
