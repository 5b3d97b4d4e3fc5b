"""ReCOT's teacher: SAM's mask of the clicked object in the photo. It runs once for a case, and only in training."""

from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image
from tqdm import tqdm

from crosspin.evaluation.cases import Case
from crosspin.geo.transforms import resize
from crosspin.nets.segmenter import SIDE, shared_segmenter
from crosspin.photos.photo import read_photo
from crosspin.support import processes
from crosspin.support.files import write_whole
from crosspin.support.identity import digest

MASK_SIDE = 32


@torch.inference_mode()
def teacher_masks(cases: list[Case], cache: Path, device: torch.device) -> list[np.ndarray]:
    """For each case, the share of each cell of its photo that the object covers."""
    files = [cache / "masks" / "{}-{:g}-{:g}.png".format(digest(case.photo), *case.click) for case in cases]
    mine = processes.share(list(zip(cases, files, strict=True)))
    for case, file in tqdm(mine, desc="Running the teacher", unit="case", disable=None, leave=False):
        if not file.exists():
            photo, segmenter = read_photo(case.photo), shared_segmenter(device)
            encoded = segmenter.encode(resize(photo.picture, (SIDE, SIDE)))
            logits, scores = segmenter.masks(encoded, np.multiply(case.click, SIDE) / photo.size)
            mask = resize(np.uint8(255) * (logits[scores.argmax()] > 0), (MASK_SIDE, MASK_SIDE))
            write_whole(file, cv2.imencode(".png", mask)[1].tobytes())
    processes.wait()
    return [np.float32(1 / 255) * np.asarray(Image.open(file)) for file in files]
