"""A JPEG's header, walked as leniently as viewers do."""

import mmap
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

START_OF_IMAGE, START_OF_SCAN, END_OF_IMAGE = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"
JFIF, APP1, SEQUENTIAL_FRAMES = b"\xff\xe0", b"\xff\xe1", (b"\xff\xc0", b"\xff\xc1")
MARKER = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")  # Of a segment that has a length.
WHOLE_SPECTRUM = b"\0\x3f\0"  # How every scan header of a sequential JPEG should end.


@contextmanager
def _mapped(path: Path) -> Iterator[mmap.mmap]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        yield content


def _header(content: mmap.mmap) -> tuple[list[bytes], int]:
    """The segments up to the first scan's, without any stray bytes between them, and where the pixels start."""
    segments, end = [START_OF_IMAGE], len(START_OF_IMAGE)
    while not segments[-1].startswith(START_OF_SCAN) and (found := MARKER.search(content, end)):
        start, after = found.span()
        del found  # It would keep the map from closing.
        end = after + max(int.from_bytes(content[after : after + 2], "big"), 2)
        segments.append(content[start:end])
    return segments, end


def app1_payload(path: Path, signature: bytes) -> bytes:
    """What follows the signature in the first APP1 segment that has it."""
    with _mapped(path) as content:
        payloads = (segment[4:] for segment in _header(content)[0] if segment.startswith(APP1))
        return next((payload[len(signature) :] for payload in payloads if payload.startswith(signature)), b"")


def tidied(path: Path) -> bytes | None:
    """The file without the slips that harm no pixel, so that a strict decoder objects only to real damage.

    None if it has no such slip.
    """
    with _mapped(path) as content:
        segments, pixels_start = _header(content)
        if segments[-1].startswith(START_OF_SCAN) and any(one.startswith(SEQUENTIAL_FRAMES) for one in segments):
            segments[-1] = segments[-1][: -len(WHOLE_SPECTRUM)] + WHOLE_SPECTRUM
        header = b"".join(
            one[:9] + b"\x01" + one[10:] if one.startswith(JFIF) and one[4:9] == b"JFIF\0" else one for one in segments
        )
        ended = content.find(END_OF_IMAGE, min(pixels_start, len(content))) >= 0
        if ended and header == content[:pixels_start]:
            return None
        return header + content[pixels_start:] + END_OF_IMAGE * (not ended)
