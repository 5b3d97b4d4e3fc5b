"""EXIF and XMP, as makers write them and as editors leave them."""

import io
import math
import random
import struct

import numpy as np
import pytest
from PIL import Image
from test_photo import UPRIGHT

from crosspin.backends.prior import gather_prior
from crosspin.evaluation.cases import read_cases
from crosspin.hints import Hints
from crosspin.maps.file import FileReference
from crosspin.photos.exif import Metadata
from crosspin.photos.photo import read_photo
from crosspin.photos.tags import read_tags
from crosspin.support.bundled import EXAMPLES

NAMESPACES = {
    "x": "adobe:ns:meta/",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "drone-dji": "http://www.dji.com/drone-dji/1.0/",
    "ns1": "http://www.dji.com/drone-dji/1.0/",
    "drone": "http://www.autelrobotics.com/drone/1.0/",
    "drone-skydio": "https://www.skydio.com/drone-skydio/1.0/",
    "drone-parrot": "http://www.parrot.com/drone-parrot/1.0/",
    "Camera": "http://pix4d.com/camera/1.0",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "GPano": "http://ns.google.com/photos/1.0/panorama/",
}
BYTE, ASCII, SHORT, LONG, RATIONAL, UNDEFINED, SIGNED_RATIONAL, DOUBLE = 1, 2, 3, 4, 5, 7, 10, 12
SIZES = {BYTE: 1, ASCII: 1, SHORT: 2, LONG: 4, RATIONAL: 8, UNDEFINED: 1, SIGNED_RATIONAL: 8, DOUBLE: 8}
PLACE = {"GPSLatitude": (24, 15, 36), "GPSLatitudeRef": "N", "GPSLongitude": (120, 43, 12), "GPSLongitudeRef": "E"}


def packet(attributes="", elements=""):
    declared = " ".join(f'xmlns:{prefix}="{uri}"' for prefix, uri in NAMESPACES.items())
    description = f"<rdf:Description {attributes}>{elements}</rdf:Description>"
    return f'<?xpacket begin="\ufeff"?><x:xmpmeta {declared}><rdf:RDF>{description}</rdf:RDF></x:xmpmeta>'.encode()


def named(prefix, **values):
    return " ".join(f'{prefix}:{name}="{value}"' for name, value in values.items())


def tags_of(xmp=b"", size=(1200, 900), **exif):
    return read_tags(Metadata(exif, xmp), size)


def skydio(structure, yaw, pitch, roll):
    fields = {"Yaw": yaw, "Pitch": pitch, "Roll": roll}
    inner = "".join(f"<drone-skydio:{name}>{value}</drone-skydio:{name}>" for name, value in fields.items())
    return f'<drone-skydio:{structure} rdf:parseType="Resource">{inner}</drone-skydio:{structure}>'


GIMBAL = {"GimbalYawDegree": "+127.0", "GimbalPitchDegree": "-45.00", "GimbalRollDegree": "2"}
DJI = named("drone-dji", **GIMBAL)
ATTITUDES = {
    "DJI": (packet(DJI), "DJI"),
    "another prefix": (packet(named("ns1", **GIMBAL)), ""),
    "spaces and entities": (packet(DJI.replace("=", " = ").replace("+", "&#43;")), ""),
    "a commented-out value": (packet(DJI, "<!-- <drone-dji:GimbalYawDegree>9</drone-dji:GimbalYawDegree> -->"), ""),
    "sloppy": (packet(f'{DJI} drone-dji:GimbalRollDegree="2" dc:x="R&D"').replace(b"R&D", b"R&\xe9") + b"\0\0", ""),
    "Autel": (packet(named("drone", **GIMBAL)), "Autel Robotics"),
    "older Autel": (packet(named("Camera", Yaw=127, Pitch=-45, Roll=2)), "Camera"),
    "Pix4D": (packet(named("Camera", Yaw=127, Pitch=45, Roll=2)), "senseFly"),
    "Skydio": (
        packet("", skydio("CameraOrientationFLU", 9, 9, 9) + skydio("CameraOrientationNED", 127, -45, 2)),
        "Skydio",
    ),
    "Skydio in attributes": (
        packet("", f"<drone-skydio:CameraOrientationNED {named('drone-skydio', Yaw=127, Pitch=-45, Roll=2)}/>"),
        "Skydio",
    ),
    "Parrot": (
        packet(
            named("drone-parrot", CameraYawDegree=127, CameraPitchDegree=-45, CameraRollDegree=2) + ' Camera:Pitch="45"'
        ),
        "Parrot",
    ),
    "Teal": (
        packet(named("exif", PlatformYaw="1200/10", CameraYaw="7/1", PlatformPitch=-5, CameraPitch=-40, CameraRoll=2)),
        "Teledyne FLIR",
    ),
}


@pytest.mark.parametrize(("xmp", "make"), ATTITUDES.values(), ids=ATTITUDES)
def test_each_makers_attitude(xmp, make):
    tags = tags_of(xmp, Make=make)
    assert (tags.heading_deg, tags.pitch_deg, tags.roll_deg) == (127, -45, 2)


def test_a_mapping_camera_looks_down_at_a_pitch_of_zero():
    assert [tags_of(packet(named("Camera", Yaw=5, Pitch=pitch))).pitch_deg for pitch in (0, -3)] == [-90, -93]


@pytest.mark.parametrize("roll", ["+180.00", "-180", "179.9"])
def test_a_gimbal_that_rolled_over(roll):
    tags = tags_of(packet(named("drone-dji", GimbalYawDegree=-120, GimbalPitchDegree=-90, GimbalRollDegree=roll)))
    assert (tags.heading_deg, tags.pitch_deg, tags.roll_deg) == pytest.approx((60, -90, 0), abs=0.11)


@pytest.mark.parametrize(
    ("exif", "in_xmp"),
    [
        (PLACE | {"GPSStatus": "V"}, False),
        (PLACE | {"GPSLatitude": (0, 0, 0), "GPSLongitude": (0, 0, 0)}, True),
        (PLACE | {"GPSLatitude": (math.nan,) * 3}, True),
        (PLACE | {"GPSLatitude": "24.26", "GPSLongitude": 120.72, "GPSLatitudeRef": b"N\0"}, False),
        ({}, True),
    ],
)
def test_a_usable_position_is_kept(exif, in_xmp):
    tags = tags_of(packet(named("drone-dji", GpsLatitude=24.26, GpsLongitude=120.72)) * in_xmp, **exif)
    assert (tags.camera_lat, tags.camera_lon) == pytest.approx((24.26, 120.72))


def test_a_side_that_is_typed_as_bytes_still_counts():
    tags = tags_of(**PLACE | {"GPSLatitudeRef": b"S", "GPSLongitudeRef": b"W\0"})
    assert (tags.camera_lat, tags.camera_lon) == pytest.approx((-24.26, -120.72))


@pytest.mark.parametrize(
    ("size", "exif", "fov_deg"),
    [
        ((1200, 900), {}, 71.6),
        ((1200, 675), {}, 71.6),
        ((1200, 540), {}, 71.6),
        ((675, 1200), {}, 44.2),
        ((900, 900), {}, 56.8),
        ((1200, 800), {}, 73.7),
        ((1200, 675), {"FocalLength": 24}, 73.7),
        ((1200, 900), {"DigitalZoomRatio": 0}, 71.6),
        ((1200, 900), {"DigitalZoomRatio": 2}, 39.7),
        ((1200, 900), {"DigitalZoomRatio": 2, "FocalLengthIn35mmFilm": 48}, 39.7),
        ((1200, 900), {"DigitalZoomRatio": 1.5, "FocalLengthIn35mmFilm": 48, "Make": "Apple"}, 39.7),
        ((1200, 900), {"DigitalZoomRatio": 2, "FocalLength": 1.5}, 71.6),
    ],
)
def test_field_of_view(size, exif, fov_deg):
    assert tags_of(size=size, **{"FocalLengthIn35mmFilm": 24} | exif).fov_deg == pytest.approx(fov_deg, abs=0.06)


SPHERE = named("GPano", ProjectionType="equirectangular", PoseHeadingDegrees=30)
SPHERE_SIZES = named(
    "GPano",
    FullPanoWidthPixels=2000,
    FullPanoHeightPixels=1000,
    CroppedAreaImageWidthPixels=2000,
    CroppedAreaImageHeightPixels=1000,
)


@pytest.mark.parametrize(
    ("xmp", "size", "fov_deg", "heading_deg"),
    [
        (f"{SPHERE} {SPHERE_SIZES}", (1001, 500), 360, 30),
        (f"{SPHERE} {SPHERE_SIZES}", (2000, 600), 360, 30),
        (f"{SPHERE} {SPHERE_SIZES}", (1000, 1000), 180, None),
        (f"{SPHERE} {SPHERE_SIZES}", (800, 600), None, None),
        (SPHERE, (2000, 1000), 360, 30),
        (SPHERE, (800, 600), None, None),
    ],
)
def test_panorama_tags_hold_only_as_far_as_a_crop_leaves_them_true(xmp, size, fov_deg, heading_deg):
    tags = tags_of(packet(xmp), size)
    assert (tags.is_panorama, tags.fov_deg, tags.heading_deg) == (True, fov_deg, heading_deg)


@pytest.mark.parametrize("camera", [{0xA401: 6, 0xA405: 26}, {0xA405: 26}, {}], ids=["Apple", "others", "no tags"])
def test_a_sweep_asks_for_its_field_of_view_and_then_uses_it(camera, locator, tmp_path):
    case = read_cases(EXAMPLES / "panorama" / "cases.csv")[0]
    with Image.open(case.photo) as panorama:
        exif, left = panorama.getexif(), min(max(case.click[0] - 500, 0), 1000)
        sweep = panorama.crop((left, 360, left + 1000, 640))
    gps = exif.get_ifd(0x8825)
    gps[17], exif[0x8769] = (float(gps[17]) + 0.18 * (left - 500)) % 360, camera
    sweep.save(path := tmp_path / "sweep.jpg", exif=exif.tobytes())
    click = case.click[0] - left, case.click[1] - 360
    asked = locator.locate(path, click, case.reference)
    assert (asked.status, "field of view" in asked.message) == ("not_found", True)
    whole = locator.locate(case.photo, case.click, case.reference)
    assert locator.locate(path, click, case.reference, fov_deg=180).bearing_deg == pytest.approx(
        whole.bearing_deg, abs=6
    )
    prior = gather_prior(read_photo(path), FileReference(case.reference), Hints(fov_deg=120))
    assert prior.panoramic == bool(camera)


def directory(entries, offset):
    """A TIFF directory that starts at `offset`, from (tag, type, bytes). Pillow would refuse to write these."""
    table, values = struct.pack("<H", len(entries)), b""
    for tag, kind, content in sorted(entries):
        place = struct.pack("<I", offset + 6 + 12 * len(entries) + len(values))
        table += struct.pack("<HHI", tag, kind, len(content) // SIZES[kind])
        table += content.ljust(4, b"\0") if len(content) <= 4 else place
        values += content * (len(content) > 4)
    return table + bytes(4) + values


def photo_with(path, main, camera=(), gps=()):
    start = 8 + UPRIGHT.size * (path.suffix == ".tif")
    inner = directory(camera, start)
    pointers = [(0x8769, LONG, struct.pack("<I", start)), (0x8825, LONG, struct.pack("<I", start + len(inner)))]
    inner += directory(gps, start + len(inner))
    head = b"II*\0" + struct.pack("<I", start + len(inner))
    if path.suffix == ".tif":
        layout = {256: 128, 257: 96, 258: 8, 262: 2, 273: 8, 277: 3, 278: 96, 279: UPRIGHT.size}
        main = [*main, *((tag, LONG, struct.pack("<I", value)) for tag, value in layout.items())]
        path.write_bytes(head + UPRIGHT.tobytes() + inner + directory([*main, *pointers], start + len(inner)))
    else:
        exif = b"Exif\0\0" + head + inner + directory([*main, *pointers], start + len(inner))
        Image.fromarray(UPRIGHT).save(content := io.BytesIO(), "JPEG")
        plain = content.getvalue()
        path.write_bytes(plain[:2] + b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + plain[2:])
    return path


PORTRAIT = (0x0112, SHORT, struct.pack("<H", 6))


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_a_signed_altitude_and_a_version_as_text(suffix, tmp_path):
    gps = [(0, ASCII, b"2200"), (6, SIGNED_RATIONAL, struct.pack("<ii", -12, 1))]
    photo = read_photo(photo_with(tmp_path / f"a{suffix}", [PORTRAIT], gps=gps))
    assert (photo.width, photo.height, photo.tags.gps_altitude_m) == (96, 128, -12)


@pytest.mark.parametrize("kind", [BYTE, ASCII, UNDEFINED])
def test_a_tiffs_xmp_of_any_type(kind, tmp_path):
    assert read_photo(photo_with(tmp_path / "a.tif", [(700, kind, packet(DJI) + b"\0")])).tags.heading_deg == 127


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_any_tag_of_any_type_leaves_the_photo_readable(suffix, tmp_path):
    chance = random.Random(0)

    def odd(tags):
        kinds = {tag: chance.choice(list(SIZES)) for tag in chance.sample(tags, 3)}
        return [(tag, kind, chance.randbytes(SIZES[kind] * chance.choice((0, 1, 1, 3)))) for tag, kind in kinds.items()]

    for _ in range(150):
        main, camera = odd([271, 272, 282, 283, 296, 306, 700]), odd([0x9003, 0x920A, 0xA401, 0xA404, 0xA405])
        photo = read_photo(photo_with(tmp_path / f"a{suffix}", [PORTRAIT, *main], camera, odd(range(18))))
        assert (photo.width, photo.height) == (96, 128)
        assert all(value is None or np.isfinite(value).all() for value in vars(photo.tags).values())


def test_any_mangled_xmp_gives_finite_tags_or_none():
    chance = random.Random(0)
    packets = [xmp for xmp, _ in ATTITUDES.values()] + [packet(f"{SPHERE} {SPHERE_SIZES}")]
    for _ in range(1500):
        xmp = bytearray(chance.choice(packets))
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(xmp) // 2, len(xmp))
            xmp[at : at + chance.randint(0, 3)] = chance.choice(
                [b"", b"<", b'"', b"&", b"9" * 400, b"e308", b"/0", b"\xff", b"-"]
            )
        assert all(value is None or np.isfinite(value).all() for value in vars(tags_of(bytes(xmp))).values())


def test_xmp_reads_no_other_file(tmp_path):
    (secret := tmp_path / "secret").write_text("77")
    element = "<drone-dji:GimbalYawDegree>&file;</drone-dji:GimbalYawDegree>"
    declaration = f'<!DOCTYPE x [<!ENTITY file SYSTEM "{secret.as_uri()}">]>'.encode()
    assert tags_of(declaration + packet('drone-dji:RelativeAltitude="5"', element)).heading_deg is None
