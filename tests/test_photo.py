import numpy as np
import pillow_heif
import pytest

from crosspin import InputError
from crosspin.geo.transforms import resize
from crosspin.photos.photo import KEPT_SIDE, read_photo

UPRIGHT = resize(np.random.default_rng(0).integers(0, 256, (3, 4, 3), np.uint8), (128, 96))
STORED = {
    1: UPRIGHT,
    2: UPRIGHT[:, ::-1],
    3: UPRIGHT[::-1, ::-1],
    4: UPRIGHT[::-1],
    5: UPRIGHT.swapaxes(0, 1),
    6: np.rot90(UPRIGHT),
    7: UPRIGHT[::-1, ::-1].swapaxes(0, 1),
    8: np.rot90(UPRIGHT, -1),
}


def xmp(properties):
    return f"<x:xmpmeta><rdf:Description {properties}</rdf:Description></x:xmpmeta>".encode()


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "heic"])
@pytest.mark.parametrize("orientation", STORED)
def test_photo_is_upright(orientation, suffix, write_photo):
    pillow_heif.register_heif_opener()
    photo = read_photo(write_photo(STORED[orientation], f"photo.{suffix}", orientation))
    assert (photo.width, photo.height) == (128, 96)
    assert np.abs(photo.picture.astype(int) - UPRIGHT).mean() < 8


def test_large_photo_keeps_its_full_size_for_clicks(write_photo):
    photo = read_photo(write_photo(resize(STORED[6], (3000, 4000)), orientation=6))
    assert (photo.width, photo.height, photo.picture.shape[1]) == (4000, 3000, KEPT_SIDE)


def test_16_bit_photo_is_not_clipped(write_photo):
    photo = read_photo(write_photo(UPRIGHT[..., 0].astype(np.uint16) * 40 + 3000, "thermal.tif"))
    assert np.corrcoef(photo.picture[..., 0].ravel(), UPRIGHT[..., 0].ravel())[0, 1] > 0.99


def test_exif_gps(write_photo):
    gps = {1: "S", 2: (20.0, 15.0, 36.0), 3: "W", 4: (43.0, 30.0, 0.0), 5: b"\x01", 6: 12.0, 16: "M", 17: 126.5}
    tags = read_photo(write_photo(UPRIGHT, gps=gps)).tags
    assert (tags.camera_lat, tags.camera_lon, tags.gps_altitude_m) == pytest.approx((-20.26, -43.5, -12))
    assert (tags.heading_deg, tags.heading_is_magnetic) == (126.5, True)


@pytest.mark.parametrize(
    ("properties", "expected"),
    [
        ('drone-dji:GpsLatitude="-1.5" drone-dji:GpsLongtitude="+7.25">', {"camera_lat": -1.5, "camera_lon": 7.25}),
        (
            "><exif:GPSLatitude>48,30.0N</exif:GPSLatitude><exif:GPSLongitude>2,15,0W</exif:GPSLongitude>",
            {"camera_lon": -2.25},
        ),
        ('drone-dji:GpsLatitude="0" drone-dji:GpsLongitude="0">', {"camera_lat": None}),
        ('drone-dji:GpsLatitude="95" drone-dji:GpsLongitude="3">', {"camera_lat": None}),
        ('drone-dji:GimbalYawDegree="-132" drone-dji:FlightYawDegree="10">', {"heading_deg": 228}),
        (
            'drone-dji:GimbalYawDegree="+0.00" drone-dji:GimbalPitchDegree="+0.00" drone-dji:FlightYawDegree="152">',
            {"heading_deg": 152, "pitch_deg": None},
        ),
    ],
)
def test_xmp(properties, expected, write_photo):
    assert expected.items() <= vars(read_photo(write_photo(UPRIGHT, xmp=xmp(properties))).tags).items()


def test_truncated_photo_is_named(write_photo):
    path = write_photo(UPRIGHT)
    path.write_bytes(path.read_bytes()[:-600])
    with pytest.raises(InputError, match=r"photo\.jpg is cut short or damaged"):
        read_photo(path)
