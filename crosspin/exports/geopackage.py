"""GeoPackage 1.3, with the layers `points` and `footprints`."""

import sqlite3
import struct
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from crosspin.location import FIELDS, TEXT_FIELDS, Location

WGS84 = (
    'GEOGCS["WGS 84",DATUM["WGS_1984",SPHEROID["WGS 84",6378137,298.257223563]],PRIMEM["Greenwich",0],'
    'UNIT["degree",0.0174532925199433],AUTHORITY["EPSG","4326"]]'
)
SCHEMA = f"""
PRAGMA application_id = 0x47504B47;
PRAGMA user_version = 10300;
PRAGMA synchronous = OFF;
CREATE TABLE gpkg_spatial_ref_sys (
    srs_name TEXT NOT NULL, srs_id INTEGER PRIMARY KEY, organization TEXT NOT NULL,
    organization_coordsys_id INTEGER NOT NULL, definition TEXT NOT NULL, description TEXT);
INSERT INTO gpkg_spatial_ref_sys VALUES
    ('Undefined Cartesian', -1, 'NONE', -1, 'undefined', NULL),
    ('Undefined geographic', 0, 'NONE', 0, 'undefined', NULL),
    ('WGS 84', 4326, 'EPSG', 4326, '{WGS84}', NULL);
CREATE TABLE gpkg_contents (
    table_name TEXT NOT NULL PRIMARY KEY, data_type TEXT NOT NULL, identifier TEXT UNIQUE, description TEXT DEFAULT '',
    last_change DATETIME NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ','now')),
    min_x DOUBLE, min_y DOUBLE, max_x DOUBLE, max_y DOUBLE, srs_id INTEGER REFERENCES gpkg_spatial_ref_sys(srs_id));
CREATE TABLE gpkg_geometry_columns (
    table_name TEXT NOT NULL UNIQUE REFERENCES gpkg_contents(table_name), column_name TEXT NOT NULL,
    geometry_type_name TEXT NOT NULL, srs_id INTEGER NOT NULL REFERENCES gpkg_spatial_ref_sys(srs_id),
    z TINYINT NOT NULL, m TINYINT NOT NULL, PRIMARY KEY (table_name, column_name));
"""
HEADER = struct.pack("<2sBBi", b"GP", 0, 1, 4326)  # Little-endian, with no envelope.


def to_geopackage(locations: Sequence[Location]) -> bytes:
    rows = [tuple(map(_storable, location.to_dict().values())) for location in locations]
    points = [(_point(place), *row) for place, row in zip(locations, rows, strict=True)]
    footprints = [(_polygon(place), *row) for place, row in zip(locations, rows, strict=True) if place.footprint]
    with tempfile.TemporaryDirectory() as folder:
        with closing(sqlite3.connect(path := Path(folder, "points.gpkg"))) as database, database:
            database.executescript(SCHEMA)
            _add_layer(database, "points", "POINT", points)
            _add_layer(database, "footprints", "POLYGON", footprints)
        return path.read_bytes()


def _add_layer(database: sqlite3.Connection, name: str, shape: str, rows: list[tuple]) -> None:
    columns = ", ".join(f"{field} {'TEXT' if field in TEXT_FIELDS else 'DOUBLE'}" for field in FIELDS)
    database.execute(f"CREATE TABLE {name} (fid INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, geom {shape}, {columns})")
    database.executemany(f"INSERT INTO {name} VALUES (NULL{', ?' * (1 + len(FIELDS))})", rows)
    database.execute(
        "INSERT INTO gpkg_contents (table_name, data_type, identifier, srs_id) VALUES (?, 'features', ?, 4326)",
        (name, name),
    )
    database.execute("INSERT INTO gpkg_geometry_columns VALUES (?, 'geom', ?, 4326, 0, 0)", (name, shape))


def _storable(value: object) -> object:
    """A file name can hold bytes that are not text."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _point(place: Location) -> bytes | None:
    return None if place.lat is None else HEADER + struct.pack("<BIdd", 1, 1, place.lon, place.lat)


def _polygon(place: Location) -> bytes:
    numbers = [number for corner in place.ring for number in corner]
    return HEADER + struct.pack(f"<BIII{len(numbers)}d", 1, 3, 1, len(numbers) // 2, *numbers)
