import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from crosspin import Locator
from crosspin.data.aligned import draw_aligned_pair
from crosspin.data.imagery import load_sources
from crosspin.data.render import sample
from crosspin.data.scenes import draw_scene
from crosspin.data.town import draw_town
from crosspin.geo.transforms import resize
from crosspin.nets.checkpoint import bundled_checkpoint, load_checkpoint
from crosspin.training import loop
from crosspin.training.recipe import RECIPES
from crosspin.training.samples import AlignedPairs


@pytest.fixture(scope="module")
def imagery(tmp_path_factory):
    folder = tmp_path_factory.mktemp("imagery")
    (folder / "heights").mkdir()
    for seed, name in enumerate(["seen", "held-a", "held-b"], 11):
        town = draw_town(seed)
        Image.fromarray(town.picture).save(folder / f"{name}.jpg")
        Image.fromarray(town.heights_m).save(folder / "heights" / f"{name}.png")
    source = {"pictures": "*.jpg", "metres_per_pixel": 0.3, "buildings": "heights", "metres_per_grey_level": 1}
    (folder / "sources.json").write_text(json.dumps([source | {"validation": "held"}]))
    return folder


@pytest.fixture(scope="module")
def sources(imagery):
    return load_sources(imagery, imagery / "sources.json")


def likeness(photo, reference, matches):
    known = np.isfinite(matches[..., 0])
    shown = sample(reference, np.nan_to_num(matches)).astype(float)
    return np.corrcoef(resize(photo, matches.shape[:2]).mean(-1)[known], shown.mean(-1)[known])[0, 1]


def test_splits_share_no_place(sources):
    names = {split: [site.files[0].stem for site in listed[0].sites] for split, listed in sources.items()}
    assert names == {"train": ["seen"], "validation": ["held-a", "held-b"]}


@pytest.mark.parametrize("seed", range(6))
def test_rendered_labels_are_true(seed, sources):
    scene = draw_scene(sources["train"], np.random.default_rng(seed))
    assert (
        np.mean([likeness(scene["photos"][view], scene["reference"], scene["matches"][view]) for view in range(6)])
        > 0.4
    )
    assert (scene["boxes"][..., :2] <= scene["places"] + 1).all() and (
        scene["places"] <= scene["boxes"][..., 2:] + 1
    ).all()
    for view, click in np.argwhere(scene["has_box"]):
        column, row = (scene["clicks"][view, click] // 14).astype(int)
        assert scene["masks"][view, click, row, column] > 0
    pairs = [draw_aligned_pair(sources["train"], np.random.default_rng([seed, number]), 4) for number in range(4)]
    assert np.mean([likeness(pair["photos"], pair["reference"], pair["matches"]) for pair in pairs]) > 0.5


@pytest.mark.parametrize("name", ["match", "ocgnet", "recot"])
def test_train_writes_a_checkpoint_that_answers(name, crosspin, imagery, town, tmp_path):
    options = "--sources", imagery / "sources.json", "--cache", imagery / "cache", "--out", tmp_path, "--scenes", 2
    result = crosspin(
        "train", imagery, "--network", name, "--iterations", 2, "--init", bundled_checkpoint("match"), *options
    )
    assert result.status == 0
    location = Locator(checkpoint=tmp_path / f"{name}.safetensors").locate(town.photo, town.click, town.reference)
    assert (location.backend, location.status) == (name, "guess")  # Uncalibrated weights never verify.


def test_a_resumed_run_matches_an_unbroken_one(sources, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "VALIDATE_EVERY", 2)
    recipe, pairs = replace(RECIPES["refiner"], steps=4, scenes_per_step=2), AlignedPairs(sources["train"], 3)

    def trainer(folder):
        return loop.Trainer("refiner", recipe, tmp_path / folder, torch.device("cpu"))

    (unbroken := trainer("a")).run(pairs, pairs)
    broken = trainer("b")
    step = broken._train_step
    broken._train_step = lambda samples: step(samples) if broken.step < 3 else 1 / 0
    with pytest.raises(ZeroDivisionError):
        broken.run(pairs, pairs)
    resumed = trainer("b")
    assert resumed.step == 2
    resumed.run(pairs, pairs)
    torch.testing.assert_close(resumed.network.state_dict(), unbroken.network.state_dict())


def test_calibrate_changes_the_calibration_alone(crosspin, imagery, tmp_path):
    path = tmp_path / "recot.safetensors"
    path.write_bytes(bundled_checkpoint("recot").read_bytes())
    assert crosspin("calibrate", path, imagery, "--sources", imagery / "sources.json", "--scenes", 4).status == 0
    before, after = load_checkpoint(bundled_checkpoint("recot")), load_checkpoint(path)
    assert after.spec.calibration != before.spec.calibration
    torch.testing.assert_close(after.network.state_dict(), before.network.state_dict(), atol=0, rtol=0)
