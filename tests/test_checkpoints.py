import json
import os
import subprocess
import sys

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from crosspin import CheckpointError, Locator
from crosspin.nets.checkpoint import bundled_checkpoint, load_checkpoint, save_checkpoint


def header_of(path):
    with safe_open(path, "pt") as file:
        return json.loads(file.metadata()["crosspin"])


@pytest.mark.parametrize("name", ["ocgnet", "recot", "match", "refiner"])
def test_bundled_checkpoint_is_small_trained_and_survives_saving(name, tmp_path):
    path = bundled_checkpoint(name)
    assert path.stat().st_size <= 8e6
    assert header_of(path)["format_version"] == 1
    loaded = load_checkpoint(path)
    assert loaded.spec.training["validation"]["point"] > 0.5
    assert name == "refiner" or "answer" in loaded.spec.calibration.claims
    save_checkpoint(tmp_path / "copy.safetensors", loaded.spec, loaded.network)
    copy = load_checkpoint(tmp_path / "copy.safetensors")
    assert copy.spec == loaded.spec
    torch.testing.assert_close(copy.network.state_dict(), loaded.network.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"format_version": 99}, "update Crosspin"),
        ({"backbone": "unheard-of"}, "can be built"),
        ({"config": {"width": 64}}, "does not fit"),
    ],
)
def test_checkpoint_that_does_not_fit_is_refused(change, complaint, tmp_path):
    source, path = bundled_checkpoint("recot"), tmp_path / "changed.safetensors"
    save_file(load_file(source), path, {"crosspin": json.dumps(header_of(source) | change)})
    with pytest.raises(CheckpointError, match=complaint):
        Locator(checkpoint=path)


def test_offline_and_uncached_says_what_to_fetch(town, tmp_path):
    command = [sys.executable, "-m", "crosspin", "locate", town.photo, town.reference, "--click", "5,5"]
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    result = subprocess.run(command, env=offline, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "hf download facebook/dinov2-small --revision" in result.stderr
