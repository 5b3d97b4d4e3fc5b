"""Where each maker keeps a camera's place and attitude in XMP, and what it means by them."""

from dataclasses import dataclass

from crosspin.photos.exif import to_number


@dataclass(frozen=True)
class Dialect:
    """Property names under one prefix. `{}` stands for yaw, pitch or roll, and for lat or long."""

    prefix: str
    camera: str = ""
    aircraft: str = ""
    positions: tuple[str, ...] = ()
    height: str = ""  # Above the take-off point or the ground.
    altitude: str = ""
    camera_is_relative: bool = False  # To the aircraft.
    pitch_from_nadir: bool = False  # Otherwise from the horizon.


_DJI_POSITIONS = ("gps{}itude", "gps{}titude", "{}itude")  # "Longtitude" is in real files.
# Most trusted first.
DIALECTS = {
    "DJI": Dialect(
        "drone-dji", "gimbal{}degree", "flight{}degree", _DJI_POSITIONS, "relativealtitude", "absolutealtitude"
    ),
    "Autel": Dialect(
        "drone", "gimbal{}degree", "flight{}degree", _DJI_POSITIONS, "relativealtitude", "absolutealtitude"
    ),
    "Skydio": Dialect(
        "drone-skydio",
        "cameraorientationned/{}",
        "vehicleorientationned/{}",
        ("{}itude",),
        "relativealtitude",
        "absolutealtitude",
    ),
    "Parrot": Dialect("drone-parrot", "camera{}degree", "drone{}degree"),
    "Teal, and EXIF as XMP": Dialect(
        "exif", "camera{}", "platform{}", ("gps{}itude",), altitude="gpsaltitude", camera_is_relative=True
    ),
    "Pix4D, senseFly and older Autel": Dialect("camera", "{}", height="abovegroundaltitude", pitch_from_nadir=True),
}
AXES = ("yaw", "pitch", "roll")
AUTEL_MAKES = ("autel", "camera")  # Its older firmware calls itself "Camera".
# A mapping camera never tilts this far backwards, so a lower pitch in Pix4D's schema is counted from the horizon.
LEAST_PITCH_FROM_NADIR = -30
NEAR_NADIR_PITCH = -60


@dataclass(frozen=True)
class Attitude:
    """In degrees: clockwise from true north, up from the horizon, and right side down."""

    heading: float | None = None
    pitch: float | None = None
    roll: float | None = None


def read_attitude(xmp: dict[str, str], make: str) -> Attitude:
    aircraft_yaw = None
    for dialect in DIALECTS.values():
        camera, aircraft = (
            [_number(xmp, dialect, name.format(axis)) for axis in AXES] for name in (dialect.camera, dialect.aircraft)
        )
        aircraft_yaw = aircraft[0] if aircraft_yaw is None else aircraft_yaw
        if camera[0] is None and camera[1] is None:
            continue
        if dialect.camera_is_relative:
            camera = [None if own is None else own + (base or 0) for own, base in zip(camera, aircraft, strict=True)]
        yaw, pitch, roll = camera
        if dialect.pitch_from_nadir and pitch is not None:
            least = 0 if make.lower().startswith(AUTEL_MAKES) else LEAST_PITCH_FROM_NADIR
            pitch = pitch - 90 if pitch >= least else pitch
        elif yaw == 0 and aircraft_yaw is not None and not dialect.camera_is_relative:
            # Some DJI models write 0 for angles that they do not record.
            yaw, pitch, roll = None, pitch or None, roll if pitch else None
        return _right_way_up(Attitude(aircraft_yaw if yaw is None else yaw, pitch, roll), aircraft_yaw)
    return Attitude(aircraft_yaw)


def _right_way_up(attitude: Attitude, aircraft_yaw: float | None) -> Attitude:
    """A gimbal that passes straight down reports the opposite yaw and a roll of 180°, which is the same attitude."""
    heading, pitch, roll = attitude.heading, attitude.pitch, attitude.roll
    if heading is None or roll is None or abs(_signed(roll)) <= 90:
        return attitude
    if pitch is not None and pitch <= NEAR_NADIR_PITCH:
        return Attitude(heading + 180, -180 - pitch, _signed(roll + 180))
    opposes_aircraft = aircraft_yaw is not None and abs(_signed(heading - aircraft_yaw)) > 90
    return Attitude(heading + 180, pitch, _signed(roll + 180)) if opposes_aircraft else attitude


def _signed(degrees: float) -> float:
    return (degrees + 180) % 360 - 180


def read_positions(xmp: dict[str, str]) -> list[tuple[float | None, float | None]]:
    """Each dialect's latitude and longitude."""

    def coordinate(dialect: Dialect, axis: str) -> float | None:
        texts = (xmp.get(f"{dialect.prefix}:{name.format(axis)}") for name in dialect.positions)
        return _coordinate(next(filter(None, texts), ""))

    return [(coordinate(dialect, "lat"), coordinate(dialect, "long")) for dialect in DIALECTS.values()]


def read_heights(xmp: dict[str, str]) -> tuple[float | None, float | None]:
    """Above the take-off point, and the altitude."""

    def first(field: str) -> float | None:
        numbers = (_number(xmp, dialect, getattr(dialect, field)) for dialect in DIALECTS.values())
        return next((number for number in numbers if number is not None), None)

    return first("height"), first("altitude")


def _number(xmp: dict[str, str], dialect: Dialect, name: str) -> float | None:
    return to_number(xmp.get(f"{dialect.prefix}:{name}"))


def _coordinate(text: str) -> float | None:
    """Such as -1.5 or 48,51.5N."""
    if not text.endswith(tuple("NSEW")):
        return to_number(text)
    parts = [to_number(part) for part in text[:-1].split(",")]
    return None if None in parts else to_degrees([part or 0 for part in parts], text[-1])


def to_degrees(parts: list[float], side: str) -> float | None:
    """From degrees, minutes and seconds, or the first of them, and a side such as S or West."""
    if not 1 <= len(parts) <= 3:
        return None
    size = sum(abs(part) / 60**place for place, part in enumerate(parts))
    return -size if side.upper().startswith(("S", "W")) or min(parts) < 0 else size
