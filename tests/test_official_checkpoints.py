"""The authors' three layouts compute the same function here as in their code.

`official/` holds each layout's keys and shapes, and their code's outputs for the seeded weights and inputs below.
"""

import csv
import gzip
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch

from crosspin import CheckpointError, Locator
from crosspin.nets.checkpoint import load_checkpoint

OFFICIAL = Path(__file__).parent / "official"
EXPECTED = np.load(OFFICIAL / "expected.npz")
VIEWS = {"drone": (256, (70, 180)), "ground": (512, (400, 100))}


def seeded_weight(key, shape):
    random = np.random.RandomState(zlib.crc32(key.encode()))
    if key.endswith("num_batches_tracked"):
        return torch.tensor(0)
    if len(shape) > 1:
        return torch.tensor(random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).float()
    low, high = (0.8, 1.2) if key.endswith(("weight", "running_var")) else (0, 0.1)
    return torch.tensor(random.uniform(low, high, shape)).float()


def seeded_state(layout):
    with gzip.open(OFFICIAL / f"{layout}.tsv.gz", "rt") as table:
        return {
            f"module.{row['key']}": seeded_weight(
                row["same_tensor_as"] or row["key"], [int(side) for side in row["shape"].split("x") if side]
            )
            for row in csv.DictReader(table, delimiter="\t")
        }


def seeded_input(seed, height, width):
    coarse = np.random.RandomState(seed).standard_normal((1, 3, height // 16, width // 16))
    return torch.tensor(coarse.repeat(16, 2).repeat(16, 3)).float()


@pytest.fixture
def save_official(tmp_path):
    path = tmp_path / "model_best.pth.tar"

    def save(state):
        torch.save({"epoch": 3, "state_dict": state, "best_loss": np.float64(0.6), "optimizer": {"state": {}}}, path)
        return path

    yield save
    path.unlink()


@pytest.mark.parametrize(
    ("layout", "views"),
    [("ocgnet-resnet18", ["drone", "ground"]), ("ocgnet-convnext", ["ground"]), ("detgeo", ["drone"])],
)
def test_layout_reproduces_the_authors_outputs(layout, views, save_official):
    network = load_checkpoint(save_official(seeded_state(layout))).network
    reference = network.encode_reference(seeded_input(2, 1024, 1024))
    for view in views:
        width, click = VIEWS[view]
        photo = network.prepare_photo(seeded_input(1, 256, width))
        output = network.locate(reference, photo, torch.tensor([click]).float(), ground=view == "ground")
        found = {"attention": output.attention, "head": output.head.flatten(1, 2)[..., ::4, ::4], "box": output.boxes}
        for name, values in found.items():
            # Beyond 1024 px, one step of float32 is already more than 1e-4.
            rounding = 1e-6 if name == "box" else 0
            np.testing.assert_allclose(
                values[0], EXPECTED[f"{layout}/{view}/{name}"], rounding, atol=1e-4, err_msg=name
            )


def test_official_checkpoint_answers_through_the_locator(save_official, town):
    locator = Locator(checkpoint=save_official(seeded_state("detgeo")))
    location = locator.locate(town.photo, town.click, town.reference)
    assert (location.backend, location.status, location.checkpoint) == ("ocgnet", "guess", "model_best.pth.tar")
    assert 0 <= location.x1 < location.x2 <= 1280
    assert locator.describe().startswith("DetGeo, paper configuration (ResNet-18 and DarkNet-53)")


def test_loading_is_strict(save_official):
    state = seeded_state("detgeo")
    bias = state.pop("module.fcn_out.1.bias")
    for extra, complaint in (
        ({}, "lacks head.layers.1.bias"),
        ({"module.fcn_out.1.bias": bias[:5]}, "wrong shape"),
        ({"module.fcn_out.1.bias": bias, "module.stray.weight": bias}, "unknown stray.weight"),
    ):
        with pytest.raises(CheckpointError, match=complaint):
            load_checkpoint(save_official(state | extra))


def test_pickled_code_is_never_run(save_official, tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    with pytest.raises(CheckpointError, match="never run"):
        load_checkpoint(save_official({"module.weight": Payload()}))
    assert not (tmp_path / "ran").exists()
