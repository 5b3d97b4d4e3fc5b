"""The page, served by `python app.py`, in headless Chromium."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).parent.parent
expect.set_options(timeout=90_000)


@pytest.fixture(scope="module")
def address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen(
        [sys.executable, "app.py"], cwd=ROOT, env=os.environ | {"GRADIO_SERVER_PORT": str(port)}
    ) as server:
        try:
            for _ in range(600):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0 or server.poll() is not None:
                        break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def browser():
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if chromium is None and not os.environ.get("CI"):
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, address):
    contexts = []

    def open_page(width=1366, height=768):
        contexts.append(browser.new_context(viewport={"width": width, "height": height}))
        page = contexts[-1].new_page()
        page.route(lambda url: not url.startswith(address), lambda route: route.abort())
        page.goto(address)
        return page

    yield open_page
    for context in contexts:
        context.close()


def load_example(page):
    page.get_by_role("button", name="Example: drawn town").click()
    expect(page.locator("#result")).to_contain_text("Now click")


def upload(page, button, files, then):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name=button).click()
    chooser.value.set_files(files)
    expect(page.locator("#result")).to_contain_text(then)


def click_photo(page, click, size=(1200, 900)):
    picture = page.locator("#photo img")
    expect(picture).to_have_js_property("complete", True)
    box = picture.bounding_box()
    expect(picture).to_have_css("object-fit", "scale-down")
    scale = min(box["width"] / size[0], box["height"] / size[1], picture.evaluate("img => img.naturalWidth") / size[0])
    page.mouse.click(
        box["x"] + box["width"] / 2 + (click[0] - size[0] / 2) * scale,
        box["y"] + box["height"] / 2 + (click[1] - size[1] / 2) * scale,
    )


def shown_place(page):
    expect(page.locator("#result .place")).to_have_text(re.compile(r"-?\d+\.\d+, -?\d+\.\d+"))
    return tuple(map(float, page.locator("#result .place").inner_text().split(",")))


@pytest.mark.parametrize(
    ("backend", "layer", "allowed_m"),
    [("OCGNet", "Click map", 12), ("ReCOT", "Step 1", 12), ("Auto", "Warped photo", 1.5)],
)
def test_a_click_on_the_example_gives_its_coordinates(backend, layer, allowed_m, visit, town):
    page = visit()
    page.get_by_label(backend, exact=True).check()
    load_example(page)
    click_photo(page, town.click)
    lat, lon = shown_place(page)
    assert town.metres_off(lat, lon) < allowed_m
    expect(page.locator("#result")).to_contain_text("Crosspin's own weights, not the papers'")
    expect(page.locator("#result")).to_contain_text("Verified" if backend == "Auto" else backend)

    plain = page.locator("#map img").get_attribute("src")
    page.get_by_label(layer).check()
    expect(page.locator("#map img")).not_to_have_attribute("src", plain)
    with page.expect_download() as download:
        page.get_by_text("Download GeoJSON").click()
    (feature,) = json.loads(Path(download.value.path()).read_text())["features"]
    assert feature["geometry"]["coordinates"] == pytest.approx([lon, lat], abs=1e-6)
    assert (feature["properties"]["click_x"], feature["properties"]["click_y"]) == pytest.approx(town.click, abs=4)


def test_uploads_with_a_turned_photo_and_a_world_file(visit, town, tmp_path, write_photo, write_raster):
    photo = write_photo(np.rot90(np.asarray(Image.open(town.photo))), orientation=6)
    reference = write_raster(town.pixels, "map.png", town.crs, town.transform, driver="PNG", worldfile="YES")
    reference.with_suffix(".prj").write_text(town.crs.to_wkt())
    (tmp_path / "broken.jpg").write_text("not a photo")

    page = visit()
    upload(page, "Upload a photo", tmp_path / "broken.jpg", "broken.jpg is damaged")
    upload(page, "Upload a photo", photo, "Now upload a satellite image")
    upload(
        page, "Upload a satellite image", [reference.with_suffix(end) for end in (".png", ".wld", ".prj")], "Now click"
    )
    click_photo(page, town.click)
    assert town.metres_off(*shown_place(page)) < 1.5


@pytest.mark.parametrize("window", [(3200, 1800), (420, 900)])
def test_a_click_lands_on_the_same_pixel_in_any_window(window, visit, town):
    page = visit(*window)
    load_example(page)
    click_photo(page, town.click)
    assert town.metres_off(*shown_place(page)) < 1.5


def test_visitors_get_their_own_answers(visit, town):
    pages = [visit(), visit()]
    for page in pages:
        load_example(page)
    for page, case in zip(pages, town.cases, strict=False):
        click_photo(page, case.click)
    for page, case in zip(pages, town.cases, strict=False):
        assert town.metres_off(*shown_place(page), case) < 1.5
