import csv
import json
import re
import resource
import subprocess
import sys
import threading
from functools import partial
from hashlib import sha256
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from crosspin import Locator
from crosspin.cli import download
from crosspin.evaluation.cases import read_cases
from crosspin.nets.checkpoint import bundled_checkpoint
from crosspin.support.bundled import EXAMPLES


def loaded_after(code):
    script = f"import sys, contextlib\nwith contextlib.suppress(SystemExit):\n    {code}\nprint(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )


def test_imports_stay_apart():
    assert not {"torch", "numpy"} & loaded_after("from crosspin.cli import main; main(['--help'])")
    assert not {"gradio", "rasterio", "pyproj"} & loaded_after(
        "import crosspin.training.job, crosspin.evaluation.bench.run"
    )
    assert "crosspin" not in loaded_after("import ocgnet, recot")


def test_locate_prints_json_and_writes_geojson(crosspin, town, tmp_path):
    click, out = "{},{}".format(*town.click), tmp_path / "point.geojson"
    result = crosspin(
        "locate", town.photo, town.reference, "--click", click, "--backend", "recot", "--json", "--out", out
    )
    printed, (feature, _) = json.loads(result.out), json.loads(out.read_text())["features"]
    assert (result.status, printed["status"], printed["backend"]) == (0, "guess", "recot")
    assert town.metres_off(printed["lat"], printed["lon"]) < 15
    assert (feature["geometry"]["coordinates"], feature["properties"]) == ([printed["lon"], printed["lat"]], printed)


def test_locate_says_whose_weights_ran(crosspin, town):
    result = crosspin("locate", town.photo, town.reference, "--click", "300,400", "--backend", "ocgnet")
    assert (
        "OCGNet, bundled configuration (frozen DINOv2-small), with Crosspin's own weights, not the papers'"
        in result.out
    )


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("photo.jpg reference.tif --click 1201,5", "outside photo.jpg, which is 1200 x 900"),
        ("photo.jpg reference.tif --click -3,5", "outside photo.jpg"),
        ("photo.jpg reference.tif --click nan,5", "outside photo.jpg"),
        ("photo.jpg reference.tif --click 5", "write it as X,Y"),
        ("gone.jpg reference.tif --click 5,5", "gone.jpg does not exist"),
        ("cases.csv reference.tif --click 5,5", "cases.csv is a text file, which is not read as a photo"),
        ("photo.jpg cases.csv --click 5,5", "cases.csv is a text file, which is not read as a reference"),
        ("photo.jpg reference.tif --click 5,5 --checkpoint gone.pth", "gone.pth does not exist"),
        ("photo.jpg reference.tif --click 5,5 --checkpoint photo.jpg", "is not a checkpoint"),
        ("photo.jpg reference.tif --click 5,5 --backend ocgnet --checkpoint RECOT", "is for recot, not for ocgnet"),
        ("photo.jpg reference.tif --click 5,5 --device abacus", "not available"),
        ("photo.jpg reference.tif --click 5,5 --camera-lat 3", "both camera_lat and camera_lon"),
        ("photo.jpg reference.tif --click 5,5 --crs nowhere", "not a known CRS"),
        ("photo.jpg reference.tif --click 5,5 --out result.doc", "end the name with .csv"),
        (f"photo.jpg reference.tif --click 5,5 --out {'a' * 300}.csv", "name too long"),
        (f"{'a' * 300}.jpg reference.tif --click 5,5", "does not exist"),
        (f"photo.jpg reference.tif --click 5,5 --checkpoint {'a' * 300}", "does not exist"),
        (f"photo.jpg reference.tif --click {'9' * 400},5", "outside photo.jpg"),
        (f"photo.jpg reference.tif --click 5,5 --steps {'9' * 5000}", "not a whole number"),
        (f"photo.jpg reference.tif --click 5,5 --camera-x {'9' * 300} --camera-y 1", "camera_x must be"),
    ],
    ids=lambda value: value[-40:],
)
def test_bad_input_gets_one_line(arguments, complaint, crosspin, town_copy, monkeypatch):
    monkeypatch.chdir(town_copy)
    result = crosspin(
        "locate", *(bundled_checkpoint("recot") if word == "RECOT" else word for word in arguments.split())
    )
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert complaint in result.err


def test_batch_keeps_order_goes_past_bad_rows_and_keeps_text_inert(crosspin, town_copy):
    rows = ["=1+1,photo.jpg,reference.tif,296,436", "gone,a.jpg,reference.tif,1,1", "bad,photo.jpg,reference.tif,x,1"]
    (town_copy / "in.csv").write_text("\n".join(["id,photo,reference,click_x,click_y", *rows]))
    assert crosspin("batch", town_copy / "in.csv", "--out", town_copy / "out.csv", "--backend", "recot").status == 1
    results = list(csv.DictReader((town_copy / "out.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["id"], row["status"]) for row in results] == [("'=1+1", "guess"), ("gone", "error"), ("bad", "error")]
    assert float(results[0]["lat"]) < 0 and results[1]["lat"] == ""


def test_no_row_can_end_a_batch(crosspin, town, tmp_path, monkeypatch):
    locate = Locator.locate

    def fail_on_the_first(*arguments, **options):
        return 1 / 0 if arguments[2] == town.click else locate(*arguments, **options)

    monkeypatch.setattr(Locator, "locate", fail_on_the_first)
    out = tmp_path / f"{'a' * 250}.json"  # Its journal's usual name would be too long.
    result = crosspin("batch", town.listing, "--out", out, "--backend", "recot")
    assert (result.status, "ZeroDivisionError" in result.err) == (1, True)
    assert [row["status"] for row in json.loads(out.read_text())] == ["error", "guess", "guess", "guess"]


def test_a_batch_for_one_cot_is_refused_before_any_work(crosspin, town, tmp_path):
    result = crosspin("batch", town.listing, "--out", tmp_path / "out.cot")
    assert (result.status, ".zip" in result.err, list(tmp_path.iterdir())) == (2, True, [])


@pytest.mark.parametrize("out", ["out.csv", "out.gpkg"])
def test_a_full_disk_gets_one_line_and_loses_nothing(out, crosspin, town, tmp_path):
    command = "batch", town.listing, "--out", tmp_path / out, "--backend", "recot"
    assert crosspin(*command).status == 0
    before, limits = (tmp_path / out).read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in (1500, 6000):  # Too little for the journal, and then enough for it alone.
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            result = crosspin(*command)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        if room < len(before):
            assert (result.status, result.err.count("\n"), "Cannot write" in result.err) == (2, 1, True)
        assert (tmp_path / out).read_bytes() == before


def test_output_that_cannot_be_written_gets_one_line(town):
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "crosspin", "info", town.reference]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "crosspin: No space left on device\n")


def test_batch_never_replaces_its_input(crosspin, town_copy):
    listing = town_copy / "cases.csv"
    before = listing.read_bytes()
    assert crosspin("batch", listing, "--out", listing).status == 2
    assert listing.read_bytes() == before


def test_an_interrupted_batch_goes_on_where_it_was(crosspin, town, tmp_path, monkeypatch):
    calls, locate = [], Locator.locate

    def interrupt_the_third(*arguments, **options):
        calls.append(arguments[2])
        if len(calls) == 3:
            raise KeyboardInterrupt
        return locate(*arguments, **options)

    monkeypatch.setattr(Locator, "locate", interrupt_the_third)
    command = "batch", town.listing, "--out", tmp_path / "out.json", "--backend", "ocgnet"
    assert crosspin(*command).status == 130
    assert not (tmp_path / "out.json").exists()
    assert crosspin(*command).status == 0
    assert calls[3:] == [case.click for case in town.cases[2:]]
    assert [row["id"] for row in json.loads((tmp_path / "out.json").read_text())] == [case.id for case in town.cases]
    assert [path.name for path in tmp_path.iterdir()] == ["out.json"]


def test_evaluate(crosspin, town):
    summary = json.loads(crosspin("evaluate", town.listing, "--json").out)
    assert (summary["cases"], summary["point_in_box"], summary["acc@0.5"], summary["within_5_m"]) == (4, 1, 1, 1)


def test_info(crosspin, town):
    facts = json.loads(crosspin("info", town.reference, "--pixel", "{},{}".format(*town.true_point), "--json").out)
    assert (facts["width"], facts["georeferenced"], facts["crs"]) == (1280, True, "EPSG:32728")
    assert facts["metres_per_pixel"] == pytest.approx(0.25, rel=1e-3)
    assert town.metres_off(facts["lat"], facts["lon"]) < 0.001
    facts = json.loads(crosspin("info", town.photo, "--json").out)
    assert (facts["height"], facts["georeferenced"], facts["camera_lat"]) == (900, False, None)


@pytest.mark.parametrize("folder", sorted(EXAMPLES.iterdir()), ids=lambda folder: folder.name)
def test_a_bundled_example_is_what_the_generator_draws(folder, crosspin, tmp_path):
    options = re.search(r"--draw DIR (.*)`", (folder / "README.md").read_text())[1].split()
    assert crosspin("examples", "--draw", tmp_path / "new", *options).status == 0
    drawn, bundled = (read_cases(place / "cases.csv") for place in (tmp_path / "new", folder))
    np.testing.assert_allclose([case.true_box for case in drawn], [case.true_box for case in bundled], atol=0.2)


def test_the_real_example_is_downloaded_only_if_its_checksums_match(crosspin, tmp_path, monkeypatch):
    (mirror := tmp_path / "mirror").mkdir()
    for name in download.FILES:
        (mirror / name).write_bytes(name.encode())
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=mirror)) as server:
        threading.Thread(target=server.serve_forever).start()
        command = "examples", "--download", tmp_path / "real", "--mirror", f"http://127.0.0.1:{server.server_port}"
        try:
            refused, kept_nothing = crosspin(*command), not (tmp_path / "real").exists()
            monkeypatch.setattr(download, "FILES", {name: sha256(name.encode()).hexdigest() for name in download.FILES})
            accepted = crosspin(*command)
        finally:
            server.shutdown()
    assert (refused.status, kept_nothing, accepted.status) == (2, True, 0)
    assert "checksum" in refused.err
    assert read_cases(tmp_path / "real" / "cases.csv")[0].photo.read_bytes() == b"urban_residential.jpg"


def test_a_batch_spreads_over_torchruns_processes(crosspin, torchrun, tmp_path):
    rows = [
        f"{name}-{case.id},{case.photo},{case.reference},{case.click[0]},{case.click[1]}"
        for name in ("oblique", "nadir")
        for case in read_cases(EXAMPLES / name / "cases.csv")[:2]
    ]
    (listing := tmp_path / "in.csv").write_text("\n".join(["id,photo,reference,click_x,click_y", *rows]))
    printed = torchrun("batch", listing, "--out", tmp_path / "two.json", "--backend", "recot")
    assert crosspin("batch", listing, "--out", tmp_path / "one.json", "--backend", "recot").status == 0
    one, two = (json.loads((tmp_path / name).read_text()) for name in ("one.json", "two.json"))
    assert [row["id"] for row in two] == [row["id"] for row in one]
    np.testing.assert_allclose([row["x"] for row in two], [row["x"] for row in one], atol=4)
    assert printed.count("4 guess") == 1
    assert not list(tmp_path.glob("*.partial*"))
