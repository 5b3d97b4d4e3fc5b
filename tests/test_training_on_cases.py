import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from crosspin import Locator
from crosspin.evaluation.cases import Case
from crosspin.nets.checkpoint import bundled_checkpoint, load_checkpoint
from crosspin.nets.segmenter import Segmenter
from crosspin.training import labelled
from crosspin.training.start import YOLO_HEAD_NUMBERS, choose_recipe, start_afresh
from ocgnet.darknet import DarkNet

TILE = "500000_4000000_300_32633.jpg"
BOXES = ((250, 0, 550, 290), (490, 490, 810, 810))


@pytest.fixture
def cvogl(tmp_path):
    """Two objects on one tile, and one photo of both, so that only the click tells the cases apart."""
    folder, tile = tmp_path / "CVOGL_DroneAerial", np.full((1024, 1024, 3), 110, np.uint8)
    for part in ("satellite", "query"):
        (folder / part).mkdir(parents=True)
    records, photo = [], np.full((256, 256, 3), 110, np.uint8)
    for middle, (x1, y1, x2, y2), colour in zip((64, 192), BOXES, ((230, 40, 30), (30, 60, 230)), strict=True):
        tile[y1:y2, x1:x2] = photo[middle - 54 : middle + 54, middle - 54 : middle + 54] = colour
        records.append(
            (str(middle), "a.jpg", TILE, None, np.full(2, middle), np.array([x1, y1, x2, y2]), None, "building")
        )
    Image.fromarray(photo).save(folder / "query" / "a.jpg")
    Image.fromarray(tile).save(folder / "satellite" / TILE)
    for split in ("train", "val", "test"):
        torch.save(records, folder / f"{folder.name}_{split}.pth")
    torch.save(records[:1], folder / f"{folder.name}_fewshot_train.pth")
    return folder


@pytest.mark.parametrize(("name", "rate"), [("ocgnet", 2e-4), ("recot", 5e-4)])
def test_paper_configuration_learns_a_tiny_cvogl(name, rate, cvogl, crosspin, tmp_path, monkeypatch):
    # Both cases in every batch, unchanged: learning every turn and colour takes too long.
    monkeypatch.setattr(labelled, "LIVE_COPIES", 1)
    monkeypatch.setattr(labelled, "reorient", lambda scene, random: scene)
    monkeypatch.setattr(labelled, "vary_appearance", lambda picture, random, strength: picture)
    settings = (
        word
        for setting in ("tile_side=128", "batch=2", f"rate={rate}", "pretrained_rate=0.1")
        for word in ("--set", setting)
    )
    trained = crosspin(
        "train", cvogl, "--network", name, "--preset", "paper", "--iterations", 50, "--out", tmp_path, *settings
    )
    assert trained.status == 0
    checkpoint = tmp_path / f"{name}.safetensors"
    assert "paper configuration" in load_checkpoint(checkpoint).description
    summary = json.loads(crosspin("evaluate", cvogl, "--checkpoint", checkpoint, "--json").out)
    assert (summary["point_in_box"], summary["acc@0.25"]) == (1, 1)


def test_few_shot_learns_boxes_of_another_kind_and_runs_the_teacher_once(
    town, town_copy, crosspin, tmp_path, monkeypatch
):
    case, runs, encode = town.cases[0], [], Segmenter.encode
    monkeypatch.setattr(Segmenter, "encode", lambda *arguments: runs.append(1) or encode(*arguments))
    plot = np.add(case.true_box, (-110, -110, 110, 110))
    header = "photo,reference,click_x,click_y,true_x1,true_y1,true_x2,true_y2"
    (listing := town_copy / "plots.csv").write_text(
        f"{header}\nphoto.jpg,reference.tif," + ",".join(map(str, (*case.click, *plot)))
    )
    command = "train", listing, "--network", "recot", "--preset", "few-shot", "--init", bundled_checkpoint("recot")
    for out, steps in (("brief", 1), ("run", 30)):
        options = "--cache", tmp_path / "cache", "--out", tmp_path / out, "--iterations", steps, "--set", "rate=4e-4"
        assert crosspin(*command, *options).status == 0
    assert len(runs) == 1
    tuned = tmp_path / "run" / "recot.safetensors"
    before, after = (
        json.loads(crosspin("evaluate", listing, "--checkpoint", file, "--json").out)["mean_iou"]
        for file in (bundled_checkpoint("recot"), tuned)
    )
    assert before < 0.4 < 0.55 < after
    assert (
        Locator("auto", tuned).locate(case.photo, case.click, case.reference, backend="recot").checkpoint == tuned.name
    )


def test_few_shot_starts_from_the_bundled_weights_and_reads_cvogls_own_list(cvogl, crosspin, tmp_path):
    command = "train", cvogl, "--network", "ocgnet", "--preset", "few-shot", "--out", tmp_path, "--iterations", 1
    assert "Training on 1 cases" in crosspin(*command).out
    tuned, bundled = (
        load_checkpoint(file).network for file in (tmp_path / "ocgnet.safetensors", bundled_checkpoint("ocgnet"))
    )
    torch.testing.assert_close(tuned.state_dict(), bundled.state_dict(), atol=0.01, rtol=0.01)


def test_a_missing_file_is_reported_before_training(cvogl, crosspin, tmp_path):
    shutil.rmtree(cvogl / "query")
    result = crosspin("train", cvogl, "--network", "ocgnet", "--out", tmp_path / "run")
    assert (result.status, result.err.count("\n"), (tmp_path / "run").exists()) == (2, 1, False)
    assert "a.jpg does not exist" in result.err


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("colour=red", "no setting 'colour'"),
        ("gkt=3", "true or false"),
        ("batch=0", "above 0"),
        ("width=30", "multiple"),
    ],
)
def test_a_bad_setting_is_named(setting, complaint, cvogl, crosspin, tmp_path):
    assert complaint in crosspin("train", cvogl, "--network", "ocgnet", "--set", setting, "--out", tmp_path).err


def test_validation_shares_no_map_and_no_photo_with_training(town, tmp_path):
    maps = [shutil.copy(town.reference, tmp_path / f"{number}.tif") for number in range(5)]
    case = Case("", true_point=(5, 5))
    cases = [replace(case, photo=tmp_path / f"{number // 2}.jpg", reference=maps[number // 4]) for number in range(20)]
    training, validation = labelled.split_by_place(cases)
    assert (len(training), len(validation)) == (16, 4)
    assert not {case.reference for case in training} & {case.reference for case in validation}


def test_yolo_weights_are_read_in_darknets_order(tmp_path):
    source, numbers = DarkNet(), [np.zeros(5, np.float32)]
    for number in sorted(map(int, source.layers)):
        layer = source.layers[str(number)]
        parts = layer.bn.bias, layer.bn.weight, layer.bn.running_mean, layer.bn.running_var, layer.conv.weight
        numbers += [np.ones(YOLO_HEAD_NUMBERS, np.float32)] * (number == 84)
        numbers += [part.detach().uniform_().numpy().ravel() for part in parts]
    np.concatenate(numbers).tofile(path := tmp_path / "yolov3.weights")
    start = start_afresh("ocgnet", choose_recipe("paper", "ocgnet", []), path)
    torch.testing.assert_close(start.network.backbone.reference.state_dict(), source.state_dict())
