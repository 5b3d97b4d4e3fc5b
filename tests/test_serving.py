"""The HTTP endpoint, uploads, and the Space folder."""

import asyncio
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from servers import served

from app import uploads
from crosspin import InputError
from crosspin.evaluation.cases import read_cases
from crosspin.support.bundled import EXAMPLES

TOKEN = "0123456789abcdef" * 2
# As ZeroGPU does it: a fork, with arguments and results pickled, and nothing else coming back.
FORKING_SPACES = """
import multiprocessing, os, pickle

def GPU(function):
    def forked(*arguments):
        context = multiprocessing.get_context("fork")
        mine, theirs = context.Pipe()
        sent = pickle.dumps(arguments)
        child = context.Process(target=lambda: theirs.send(function(*pickle.loads(sent))))
        child.start()
        theirs.close()
        open("forked", "w").close()
        return mine.recv()
    return forked
"""


def ask(client, case, **changes):
    given = {"photo": handle_file(case.photo), "reference": handle_file(case.reference)}
    return client.predict(**given | {"click_x": case.click[0], "click_y": case.click[1]} | changes, api_name="/locate")


@pytest.fixture(scope="module")
def client(address):
    return Client(address, verbose=False, analytics_enabled=False)


def test_there_is_one_endpoint_and_it_answers_as_the_library_does(client, locator, town):
    assert list(client.view_api(print_info=False, return_format="dict")["named_endpoints"]) == ["/locate"]
    expected = locator.locate(town.photo, town.click, town.reference, backend="recot", view="drone")
    found = ask(client, town, backend="recot", hints={"view": "drone"})
    assert found.keys() == expected.to_record().keys()
    assert (found["lat"], found["lon"]) == pytest.approx((expected.lat, expected.lon), abs=1e-6)


def test_the_endpoint_takes_sidecars(client, town, write_raster):
    reference = write_raster(town.pixels, "map.png", town.crs, town.transform, driver="PNG", worldfile="YES")
    reference.with_suffix(".prj").write_text(town.crs.to_wkt())
    sidecars = [handle_file(reference.with_suffix(end)) for end in (".wld", ".prj")]
    found = ask(client, town, reference=handle_file(reference), sidecars=sidecars)
    assert town.metres_off(found["lat"], found["lon"]) < 1.5


def test_bad_input_gets_one_line_and_the_server_goes_on(client, town, tmp_path):
    (cut := tmp_path / "cut.tif").write_bytes(town.reference.read_bytes()[:20_000])
    for changes, complaint in (
        ({"reference": handle_file(cut)}, "cut.tif is cut short"),
        ({"photo": handle_file(town.listing)}, "cases.csv is damaged"),
        ({"click_x": 5000}, "outside photo.jpg"),
        ({"hints": {"colour": 1}}, "no hint 'colour'"),
        ({"backend": "oracle"}, "no backend"),
    ):
        with pytest.raises(AppError, match=complaint):
            ask(client, town, **changes)
    assert ask(client, town)["status"] == "verified"


def test_the_endpoint_takes_neither_a_path_on_the_server_nor_a_url(address, client, town):
    uploaded = httpx.post(
        f"{address}/gradio_api/upload", files={"files": ("photo.jpg", town.photo.read_bytes())}
    ).json()[0]

    def call(reference):
        photo, reference = ({"path": str(path), "meta": {"_type": "gradio.FileData"}} for path in (uploaded, reference))
        data = [photo, 5, 5, reference, "recot", None, None]
        event = httpx.post(f"{address}/gradio_api/call/locate", json={"data": data}).json()["event_id"]
        return httpx.get(f"{address}/gradio_api/call/locate/{event}", timeout=60).text

    assert "event: complete" in call(uploaded)
    assert "event: error" in call(town.reference)
    assert "URLs are not fetched" in call(f"{address}/crosspin/static/main.js")


def test_visitors_at_once_get_their_own_answers(address):
    cases = [
        case for name in ("drawn-town", "nadir", "oblique") for case in read_cases(EXAMPLES / name / "cases.csv")[:2]
    ]
    with ThreadPoolExecutor(len(cases)) as pool:
        found = list(pool.map(lambda case: ask(Client(address, verbose=False, analytics_enabled=False), case), cases))
    for case, answer in zip(cases, found, strict=True):
        assert case.true_box[0] < answer["x"] < case.true_box[2] and case.true_box[1] < answer["y"] < case.true_box[3]


def receive(store, name="a.jpg", size=3):
    async def chunks():
        yield b"abc"

    asyncio.run(store.receive(TOKEN, name, size, chunks()))


def test_an_upload_needs_its_token_and_expires(tmp_path):
    store = uploads.Uploads(tmp_path)
    receive(store)
    store.sweep()
    assert store.path(TOKEN, "a.jpg").read_bytes() == b"abc"
    for token, name in ((TOKEN[::-1], "a.jpg"), (".", f"{TOKEN}/a.jpg"), ("example-nadir", "../street/photo.jpg")):
        with pytest.raises(InputError):
            store.path(token, name)
    os.utime(tmp_path / TOKEN, (0, 0))
    store.sweep()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("size", "complaint"), [(17 << 30, "limit of 16 GB"), (2, "larger than was announced")])
def test_an_upload_past_its_limit_leaves_nothing(size, complaint, tmp_path):
    with pytest.raises(InputError, match=complaint):
        receive(uploads.Uploads(tmp_path), size=size)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_the_space_folder_answers_through_a_forked_gpu_function(crosspin, town, tmp_path):
    folder = tmp_path / "space"
    assert [crosspin("space", folder).status for _ in range(2)] == [0, 2]
    card = dict(line.split(": ", 1) for line in (folder / "README.md").read_text("utf-8").splitlines() if ": " in line)
    assert (card["sdk"], card["python_version"], len(card["short_description"]) <= 60) == ("gradio", '"3.12"', True)
    assert {"spaces", "torch>=2.8"} <= set((folder / "requirements.txt").read_text().split())
    (folder / "spaces.py").write_text(FORKING_SPACES)
    with served([sys.executable, "app.py"], folder, tmp_path, SPACES_ZERO_GPU="true") as address:
        client = Client(address, verbose=False, analytics_enabled=False)
        found = ask(client, town)
        with pytest.raises(AppError, match=r"outside photo\.jpg"):
            ask(client, town, click_x=-4)
    assert town.metres_off(found["lat"], found["lon"]) < 1.5
    assert (folder / "forked").exists()
