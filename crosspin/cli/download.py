"""A real photo and map to try. Their licence does not let us ship them, so they are fetched only when asked for."""

import hashlib
import http.client
import urllib.request
from pathlib import Path

from crosspin.errors import InputError
from crosspin.support.files import new_folder

SOURCE = "https://raw.githubusercontent.com/deepscenario/OrthoLoC/d931732890071fb78b056377efea25bd395d40d4/ortholoc/assets/demo"
FILES = {
    "urban_residential.jpg": "4ea8461baef73ad10e6262c3cebbfb1cdc11e45cd3f411b9df407c949bad454d",
    "urban_residential_xDOP.tif": "63ddaf5873002bc7291ff6f0197674319ee3b1cc789c1aef768f64b123116af5",
}
LARGEST_BYTES = 8 << 20
CLICK, METRES_PER_PIXEL = (505, 380), 0.1815
LABEL = """# OrthoLoC's demo pair

A real drone photo and an orthophoto of another date, from https://github.com/deepscenario/OrthoLoC, under
CC BY-NC-SA 4.0. The GeoTIFF names EPSG:4326 but holds local metres, so answers on it have no latitude and longitude.
"""


def download_example(folder: Path, mirror: str | None) -> None:
    with new_folder(folder) as scratch:
        for name, checksum in FILES.items():
            url = f"{(mirror or SOURCE).rstrip('/')}/{name}"
            try:
                with urllib.request.urlopen(url, timeout=30) as response:
                    content = response.read(LARGEST_BYTES)
            except (OSError, ValueError, http.client.HTTPException) as error:
                raise InputError(f"Cannot download {url}: {error}.") from error
            if hashlib.sha256(content).hexdigest() != checksum:
                raise InputError(f"{url} does not match its checksum, so nothing was kept.")
            (scratch / name).write_bytes(content)
        row = ",".join(map(str, (*FILES, *CLICK, METRES_PER_PIXEL)))
        (scratch / "cases.csv").write_text(f"photo,reference,click_x,click_y,metres_per_pixel\n{row}\n", "utf-8")
        (scratch / "README.md").write_text(LABEL, "utf-8")
