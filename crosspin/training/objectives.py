"""Losses and accuracy on a batch of scenes. Networks run the same three stages as when they answer."""

import torch
import torch.nn.functional as F
from torch import Tensor

from crosspin.nets import refiner
from crosspin.nets.descriptor import SHARPNESS, Descriptor
from crosspin.nets.dinov2 import PATCH
from crosspin.nets.spec import Network
from crosspin.training.samples import Batch
from ocgnet import OCGNet, OCGNetOutput
from recot import ReCOTOutput
from recot.layers import cell_centres
from recot.loss import generalised_iou

HIT_CELLS = 1.5
# ReCOT's own losses are sums over six steps, which would drown this one.
CORRESPONDENCE_WEIGHT = {"OCGNet": 2.0, "ReCOT": 12.0}
Scores = dict[str, Tensor]


def score_batch(network: Network, batch: Batch, clicks: slice) -> tuple[Scores, Scores]:
    """The loss terms, and a value of each accuracy measure for each sample."""
    if isinstance(network, refiner.Refiner):
        fine = network(torch.cat([batch["reference"], batch["photos"]])).chunk(2)
        loss, hits = _correspondence(fine[0], fine[1], batch["matches"][:, None] / refiner.STRIDE, refiner.SHARPNESS)
        return {"correspondence": loss}, {"point": hits}
    photos, matches = batch["photos"].flatten(0, 1), batch["matches"] / PATCH
    if isinstance(network, Descriptor):
        loss, hits = _correspondence(network(batch["reference"]), network(photos), matches)
        return {"correspondence": loss}, {"point": hits}

    # The descriptor goes on learning from every photo cell, which teaches far more than a few clicks do.
    described: list[Tensor] = []
    with network.backbone.get_submodule("encoder").register_forward_hook(lambda _, __, out: described.append(out)):
        reference, photo = network.encode_reference(batch["reference"]), network.prepare_photo(photos)
    correspondence, _ = _correspondence(described[0], described[1], matches)

    points, boxes, has_box, masks = (
        batch[name][:, :, clicks].flatten(0, 2) for name in ("clicks", "boxes", "has_box", "masks")
    )
    reference, photo = (
        tuple(part.repeat_interleave(len(points) // len(part), 0) for part in parts) for parts in (reference, photo)
    )
    output: OCGNetOutput | ReCOTOutput
    if isinstance(network, OCGNet):
        output = network.locate(reference, photo, points)
        losses = network.loss(output, boxes, has_box) | {
            "attention": _cell_loss(output.cosine, _centres(boxes) / PATCH)
        }
    else:
        output = network.locate(reference, photo, points)
        losses = network.loss(output, boxes, has_box, masks)
    losses["correspondence"] = CORRESPONDENCE_WEIGHT[type(network).__name__] * correspondence

    reach = ((boxes[:, 2:] - boxes[:, :2]) / 2).clamp_min(HIT_CELLS * PATCH)
    hits = ((_centres(output.boxes) - _centres(boxes)).abs() <= reach).all(1)
    return losses, {"point": hits, "box": generalised_iou(output.boxes, boxes)[has_box] >= 0.5}


def _centres(boxes: Tensor) -> Tensor:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def _cell_loss(cosine: Tensor, places: Tensor, sharpness: float = SHARPNESS) -> Tensor:
    """Cross-entropy of (samples, rows, columns) cosines against the cells around each true place, in cells."""
    with torch.autocast(places.device.type, enabled=False):
        wanted = (-2 * torch.cdist(places, cell_centres(cosine)).square()).softmax(1)
        return F.cross_entropy(sharpness * cosine.flatten(1).float(), wanted)


def _correspondence(
    reference: Tensor, photos: Tensor, matches: Tensor, sharpness: float = SHARPNESS
) -> tuple[Tensor, Tensor]:
    """Every fourth photo cell should be most like the reference cell that it shows."""
    cells = F.normalize(photos[..., ::2, 1::2], dim=1).movedim(1, -1).reshape(len(reference), -1, reference.shape[1])
    places = matches[:, :, ::2, 1::2].flatten(1, 3)
    known = places[..., 0].isfinite()
    cosine = (cells @ F.normalize(reference, dim=1).flatten(2))[known]
    misses = (cell_centres(reference)[cosine.argmax(1)] - places[known]).norm(dim=1)
    return _cell_loss(cosine.unflatten(1, reference.shape[-2:]), places[known], sharpness), misses < HIT_CELLS
