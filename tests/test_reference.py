import numpy as np
import pytest
import rasterio
from PIL import Image
from pyproj import Transformer
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.transform import Affine, from_origin

from crosspin import InputError
from crosspin.geo.georeference import WGS84
from crosspin.geo.transforms import apply, resize
from crosspin.hints import Placement
from crosspin.maps.file import FileReference

PICTURE = resize(np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8), (160, 120))
TURNED = Affine(0.433, 0.25, 500_000, 0.25, -0.433, 5_000_000)
# CRS, transform, and the ground metres of a pixel across and down.
GRIDS = {
    "utm": ("EPSG:32633", from_origin(500_000, 5_000_000, 0.5, 0.5), (0.5, 0.5)),
    "feet": ("EPSG:2263", from_origin(988_000, 212_000, 1, 1), (0.3048, 0.3048)),
    "web mercator": ("EPSG:3857", from_origin(0, 8_399_738, 1, 1), (0.501, 0.500)),
    "northing first": ("EPSG:2193", from_origin(1_748_700, 5_428_000, 0.5, 0.5), (0.5, 0.5)),
    "turned": ("EPSG:32633", TURNED, (0.5, 0.5)),
    "south up": ("EPSG:32633", Affine(0.5, 0, 500_000, 0, 0.5, 5_000_000), (0.5, 0.5)),
    "degrees in the north": ("EPSG:4326", from_origin(19, 60, 1e-5, 1e-5), (0.558, 1.114)),
    "antimeridian": ("EPSG:4326", from_origin(179.9995, 0, 1e-5, 1e-5), (1.113, 1.106)),
    "0 to 360": ("EPSG:4326", from_origin(255, 0, 1e-5, 1e-5), (1.113, 1.106)),
}


def whole(reference):
    return reference.read((0, 0, *reference.plane_size), (160, 120))


@pytest.mark.parametrize(("crs", "transform", "metres"), GRIDS.values(), ids=GRIDS)
def test_pixels_to_degrees_and_back(crs, transform, metres, write_raster):
    reference = FileReference(write_raster(PICTURE, crs=crs, transform=transform))
    np.testing.assert_allclose(reference.plane_size, np.multiply(metres, (160, 120)), rtol=2e-3)
    for pixel in [(0, 0), *np.random.default_rng(1).uniform(0, (160, 120), (10, 2))]:
        lon, lat = reference.georeference.to_lonlat(pixel)
        east, north = apply(np.reshape(transform[:9], (3, 3)), pixel)
        assert abs(lon) <= 180
        assert WGS84.inv(lon, lat, *Transformer.from_crs(crs, 4326, always_xy=True).transform(east, north))[2] < 1e-3
        np.testing.assert_allclose(reference.georeference.to_pixel((lon, lat), reference.centre), pixel, atol=0.01)


def test_a_known_point(write_raster):
    reference = FileReference(write_raster(PICTURE, transform=from_origin(499_990, 10, 1, 1)))
    np.testing.assert_allclose(reference.georeference.to_lonlat((10, 10)), (15, 0), atol=1e-9)


@pytest.mark.parametrize("size", [(40, 40), (133, 71), (900, 700)])
@pytest.mark.parametrize("grid", ["utm", "turned", "south up", "degrees in the north"])
def test_a_spot_stays_in_place_through_any_read(grid, size, write_raster):
    y, x = np.mgrid[:400, :500] + 0.5
    spot = (255 * np.exp(-((x - 310.3) ** 2 + (y - 150.8) ** 2) / 500)).astype(np.uint8)
    reference = FileReference(write_raster(spot, crs=GRIDS[grid][0], transform=GRIDS[grid][1]))
    patch = reference.read(np.r_[0.11 * reference.plane_size, 0.93 * reference.plane_size], size)
    weights = patch.picture[..., 0].astype(float)
    centre = (np.mgrid[: size[1], : size[0]][::-1] * weights).sum((1, 2)) / weights.sum() + 0.5
    np.testing.assert_allclose(apply(reference.to_file @ patch.to_plane, centre), (310.3, 150.8), atol=0.2)


def test_south_up_is_shown_unmirrored(write_raster):
    reference = FileReference(write_raster(PICTURE[::-1], transform=GRIDS["south up"][1]))
    assert np.abs(whole(reference).picture.astype(int) - PICTURE).mean() < 1


@pytest.mark.parametrize(
    ("pixels", "colours"),
    [
        (PICTURE.astype(np.uint16) * 11 + 200, None),
        (PICTURE.astype(np.float32) / 600, None),
        (PICTURE[..., [2, 1, 0, 1]].astype(np.uint16) * 9, "blue green red undefined"),
        (PICTURE[..., [0, 1, 2, 1]], "red green blue alpha"),
    ],
    ids=["16-bit", "float", "blue first", "infrared as alpha"],
)
def test_every_kind_of_pixel_looks_the_same(pixels, colours, write_raster):
    patch = whole(FileReference(write_raster(pixels, colours=colours)))
    assert patch.valid.all()
    assert np.abs(patch.picture.astype(int) - PICTURE).mean() < 4


def test_palette(write_raster):
    path = write_raster((np.arange(160) >= 80).astype(np.uint8)[None].repeat(120, 0))
    with rasterio.open(path, "r+") as dataset:
        dataset.write_colormap(1, {0: (200, 0, 0), 1: (0, 0, 90)})
    assert whole(FileReference(path)).picture[5, [5, 150]].tolist() == [[200, 0, 0], [0, 0, 90]]


@pytest.mark.parametrize("kind", ["nan", "nodata", "alpha"])
def test_missing_data_is_masked(kind, write_raster):
    has_data = np.tile(np.arange(160) >= 40, (120, 1))[..., None]
    if kind == "alpha":
        path = write_raster(np.dstack([PICTURE, has_data * np.uint8(255)]), colours="red green blue alpha")
    else:
        blank = np.nan if kind == "nan" else -9999.0
        path = write_raster(
            np.where(has_data, PICTURE, blank).astype(np.float32), nodata=None if kind == "nan" else blank
        )
    patch = whole(FileReference(path))
    assert not patch.valid[:, :39].any()
    assert np.abs(patch.picture[:, 41:].astype(int) - PICTURE[:, 41:]).mean() < 4


def test_world_file_needs_its_prj_or_a_crs(tmp_path):
    Image.fromarray(PICTURE).save(path := tmp_path / "map.png")
    assert "plain picture" in FileReference(path).why_no_coordinates
    path.with_suffix(".pgw").write_text("1\n0\n0\n-1\n500000.5\n-0.5\n")
    assert ".prj" in FileReference(path).why_no_coordinates
    np.testing.assert_allclose(
        FileReference(path, Placement("EPSG:32633")).georeference.to_lonlat((0, 0)), (15, 0), atol=1e-9
    )
    path.with_suffix(".prj").write_text(rasterio.CRS.from_epsg(32633).to_wkt(version="WKT1_ESRI"))
    np.testing.assert_allclose(FileReference(path).georeference.to_lonlat((0, 0)), (15, 0), atol=1e-9)


def test_bounds_given_by_the_user(tmp_path):
    Image.fromarray(PICTURE).save(path := tmp_path / "map.png")
    georeference = FileReference(path, Placement(bounds=(-3.002, 50, -3, 50.001))).georeference
    np.testing.assert_allclose(georeference.to_lonlat([(0, 0), (160, 120)]), [(-3.002, 50.001), (-3, 50)])


def test_control_points_and_rpcs_carry_a_caveat(write_raster):
    points = [GroundControlPoint(y, x, 10 + x * 1e-5, 50 - y * 1e-5) for x in (0, 160) for y in (0, 120)]
    one, lon, lat = ([0.0] * place + [sign] + [0.0] * (19 - place) for place, sign in ((0, 1), (1, 1), (2, -1)))
    rpcs = RPC(0, 100, 50, 1e-3, one, lat, -0.5, 100, 10, 1e-3, one, lon, -0.5, 100)
    for path in (
        write_raster(PICTURE, "a.tif", "EPSG:4326", gcps=points),
        write_raster(PICTURE, "b.tif", None, rpcs=rpcs),
    ):
        georeference = FileReference(path).georeference
        np.testing.assert_allclose(georeference.to_lonlat((30, 70)), (10.0003, 49.9993), atol=1e-6)
        assert "assumed terrain height" in georeference.caveat


@pytest.mark.parametrize(
    ("crs", "transform"),
    [("EPSG:4326", from_origin(-92, 92, 0.2, 0.2)), ("EPSG:27700", from_origin(500_000, 5_000_000, 1, 1))],
)
def test_impossible_georeference_gives_no_coordinates(crs, transform, write_raster):
    reference = FileReference(write_raster(PICTURE, crs=crs, transform=transform))
    assert reference.georeference is None
    assert "impossible" in reference.why_no_coordinates


@pytest.mark.parametrize("name", ["disguised.tif", "map.tif.ovr", "map.tif.msk"])
def test_a_raster_cannot_name_another_file(name, write_raster, tmp_path):
    path, other = write_raster(PICTURE), write_raster(PICTURE, "other.tif")
    (tmp_path / name).write_text(
        '<VRTDataset rasterXSize="160" rasterYSize="120"><VRTRasterBand dataType="Byte" band="1"><SimpleSource>'
        f"<SourceFilename>{other}</SourceFilename></SimpleSource></VRTRasterBand></VRTDataset>"
    )
    with pytest.raises(InputError, match="is a VRT, which names other files"):
        FileReference(tmp_path / name if name == "disguised.tif" else path)


@pytest.mark.parametrize("name", ["cut.tif", "cut.jpg", "cut.png"])
def test_truncated_raster_is_named(name, tmp_path):
    Image.fromarray(PICTURE).save(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=f"{name} is .*damaged"):
        whole(FileReference(path))
