"""An XMP packet as flat properties, such as `drone-dji:gimbalyawdegree`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lxml.etree import _Element

# A writer may bind a namespace to any prefix. These parts of a URI give it its usual one.
USUAL_PREFIXES = {
    "dji.com/drone-dji": "drone-dji",
    "autelrobotics.com": "drone",
    "skydio.com": "drone-skydio",
    "parrot.com/drone-parrot": "drone-parrot",
    "pix4d.com": "camera",
    "sensefly.com/camera": "camera",
    "google.com/photos/1.0/panorama": "gpano",
    "adobe.com/exif/1.0": "exif",
    "adobe.com/tiff/1.0": "tiff",
    "22-rdf-syntax-ns": "rdf",
    "adobe:ns:meta": "x",
}
STRUCTURAL_PREFIXES = ("rdf", "x")


def read_xmp(packet: bytes) -> dict[str, str]:
    """Names are in lower case, since vendors' spellings vary. A field of a structure is `prefix:structure/field`."""
    if b"<" not in packet:
        return {}
    from lxml import etree  # Training reads photos too, and must not need it.

    # Firmware writes undeclared prefixes, repeated attributes and stray bytes, which a strict parser would stop at.
    parser = etree.XMLParser(recover=True, resolve_entities=False, no_network=True, encoding="utf-8")
    text = packet[packet.index(b"<") :].replace(b"\0", b"").decode(errors="replace")
    try:
        root = etree.fromstring(text.encode(), parser)
    except etree.XMLSyntaxError:
        return {}
    return {} if root is None else dict(reversed(list(_properties(root, ""))))  # The first of a name counts.


def _properties(element: "_Element", inside: str) -> Iterator[tuple[str, str]]:
    path = _path(element, element.tag, inside)
    for name, value in element.attrib.items():
        if (own := _path(element, name, path)) != path:
            yield own, value.strip()
    if path and (text := (element.text or "").strip()):
        yield path, text
    for child in element:
        if isinstance(child.tag, str):  # Not a comment or an entity.
            yield from _properties(child, path)


def _path(element: "_Element", name: str, inside: str) -> str:
    if name.startswith("{"):
        uri, _, local = name[1:].rpartition("}")
        declared = next((prefix for prefix, bound in element.nsmap.items() if bound == uri), None)
        prefix = next((usual for part, usual in USUAL_PREFIXES.items() if part in uri.lower()), declared or "")
    else:
        prefix, _, local = name.rpartition(":")
    if prefix in STRUCTURAL_PREFIXES:
        return inside
    return (f"{inside}/{local}" if inside else f"{prefix}:{local}").lower()
