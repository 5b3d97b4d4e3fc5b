import json
import subprocess
import sys

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from crosspin.evaluation.bench.baseline import Baseline


def test_the_baseline_does_all_of_the_authors_arithmetic():
    with torch.device("meta"):
        baseline, inputs = (
            Baseline().eval(),
            (torch.ones(1, 3, 256, 256), torch.ones(1, 2), torch.ones(1, 3, 1024, 1024)),
        )
        with FlopCounterMode(display=False) as counter:
            baseline(*inputs)
    assert counter.get_total_flops() == pytest.approx(407e9, rel=0.005)


def test_bench_times_every_backend_without_the_gis_and_page_libraries():
    script = "import sys; sys.modules.update(dict.fromkeys(['gradio', 'rasterio', 'pyproj'])); import crosspin.__main__"
    done = subprocess.run(
        [sys.executable, "-c", script, "bench", "--repeats", "1", "--json"], stdout=subprocess.PIPE, check=True
    )
    results = json.loads(done.stdout)
    assert list(results["backends"]) == ["ocgnet, authors' layout", "ocgnet", "recot", "match", "auto"]
    for row in results["backends"].values():
        assert row["new_pair_ratio"] == pytest.approx(results["baseline_s"] / row["new_pair_s"], abs=0.06, rel=0.05)
