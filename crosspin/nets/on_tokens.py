"""The bundled configuration: OCGNet or ReCOT over the frozen tokens, with two options that are in neither paper."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from crosspin.nets.box_head import BoxHead, consensus
from crosspin.nets.descriptor import Descriptor
from crosspin.nets.dinov2 import PATCH
from crosspin.nets.layout import layout_votes
from ocgnet import OCGNet, OCGNetOutput
from recot import ReCOT, ReCOTOutput

Features = tuple[Tensor, ...]


@dataclass(frozen=True)
class Guides:
    layout_votes: bool = False
    guided_boxes: bool = False


class OnTokens(nn.Module):
    """Has the three stages of the network inside it. Each stage's result starts with the descriptors."""

    def __init__(self, core: OCGNet | ReCOT, descriptor: Descriptor, guides: Guides) -> None:
        super().__init__()
        self.core, self.descriptor = core, descriptor
        self.box_head = BoxHead() if guides.guided_boxes else None
        self.log_vote_gain = nn.Parameter(torch.tensor(math.log(10))) if guides.layout_votes else None

    def encode_reference(self, tokens: Tensor) -> Features:
        described = self.descriptor(tokens)
        proposals = described[:, :0] if self.box_head is None else self.box_head(tokens)
        return described, proposals, *self.core.encode_reference(described)

    def prepare_photo(self, tokens: Tensor) -> Features:
        described = self.descriptor(tokens)
        return described, *self.core.prepare_photo(described)

    def votes(self, reference: Features, photo: Features, clicks: Tensor, ground: bool) -> Tensor | None:
        """From the ground, a photo is no turned and scaled copy of the map."""
        return None if ground or self.log_vote_gain is None else layout_votes(photo[0], reference[0], clicks / PATCH)


def core_of(network: OnTokens | OCGNet | ReCOT) -> OCGNet | ReCOT:
    return network.core if isinstance(network, OnTokens) else network


def locate(
    network: OnTokens | OCGNet | ReCOT, reference: Features, photo: Features, clicks: Tensor, ground: bool
) -> tuple[OCGNetOutput | ReCOTOutput, Tensor | None]:
    """The third stage of either network in either configuration, and the layout votes that it was given."""
    core, votes, prior, proposals = core_of(network), None, None, None
    if isinstance(network, OnTokens):
        votes = network.votes(reference, photo, clicks, ground)
        if votes is not None and network.log_vote_gain is not None:
            prior = network.log_vote_gain.exp() * votes
        proposals = None if network.box_head is None else reference[1]
        reference, photo = reference[2:], photo[1:]
    voting = None if network.training else proposals
    if isinstance(core, OCGNet):
        found = core.locate(reference, photo, clicks, ground, prior, proposals)
        return replace(found, boxes=_agreed(found.boxes[:, None], found.likelihood[:, None], voting)[:, 0]), votes
    steps = core.locate(reference, photo, clicks, None, prior, proposals)
    return replace(steps, step_boxes=_agreed(steps.step_boxes, steps.step_likelihoods, voting)), votes


def _agreed(boxes: Tensor, likelihoods: Tensor, proposals: Tensor | None) -> Tensor:
    """The network's own adjustments, carried over from one cell's proposal to the consensus."""
    if proposals is None:
        return boxes
    with torch.autocast(boxes.device.type, enabled=False):
        own, agreed = (PATCH * found for found in consensus(proposals, likelihoods))
    # As shares of the size, so that a box cannot turn inside out.
    own_size, size = ((found[..., 2:] - found[..., :2]).repeat(1, 1, 2) for found in (own, agreed))
    return agreed + (boxes - own) / own_size * size
