"""How a photo is turned, scaled and tilted against the map, which `Surroundings` needs. It says nothing of where.

An attitude is four numbers: the turn; the logarithm of the photo's cells for each map cell; the logarithm of how much
depth is foreshortened; and the perspective, by which things grow towards the photo's lower edge.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from crosspin.nets.boxes import cell_centres
from crosspin.nets.surroundings import Surroundings

TURNS = 16
SCALES = (0.75, 1.15, 1.75, 2.7)
TILTS = ((-0.1, 0.05), (-0.35, 0.5))  # Foreshortening and perspective: nearly straight down, and 45° with a wide lens.
FIRST_MOVES = (math.pi / TURNS, 0.2, 0.2, 0.25)  # Of the search from the best of those, and halved in its next round.
FOLLOWED, ROUNDS = 3, 2
PROBES_ACROSS = (0.2, 0.4, 0.6, 0.8), (0.25, 0.5, 0.75)  # Shares of the photo's width and height.
PROBE_SHARPNESS = 35.0
LEAST_NEARNESS = 0.2  # Towards the horizon.
FIT_RIDGE = 1e-3


def steps_at(attitudes: Tensor, points: Tensor, size: Sequence[int]) -> Tensor:
    """(attitudes, points, 2, 2): from an offset on the map to one on a photo of `size` cells, over level ground."""
    turn, log_scale, log_squash, perspective = attitudes[:, None].unbind(-1)
    across, down = ((2 * points - points.new_tensor(size)) / math.sqrt(math.prod(size))).unbind(-1)
    near, squash = (1 + perspective * down).clamp_min(LEAST_NEARNESS), log_squash.exp()
    tilted = torch.stack([near, across * near * perspective * squash, 0 * near, near * near * squash], -1)
    turned = torch.stack([turn.cos(), -turn.sin(), turn.sin(), turn.cos()], -1) * log_scale.exp()[..., None]
    return (tilted.unflatten(-1, (2, 2, 1)) * turned.unflatten(-1, (1, 2, 2))).sum(-2)


@torch.no_grad()
def find_attitude(surroundings: Surroundings, photo: Tensor, references: Sequence[Tensor]) -> Tensor:
    """The one at which a few cells of a (channels, rows, columns) photo are most like some cell of the map's tiles."""
    size, device = photo.shape[:0:-1], photo.device
    probes = torch.cartesian_prod(*map(torch.tensor, PROBES_ACROSS)).to(device) * photo.new_tensor(size)
    tiles = [F.normalize(reference.flatten(1), dim=0) for reference in references]

    def best_of(attitudes: Tensor, count: int) -> Tensor:
        steps = steps_at(attitudes, probes, size).flatten(0, 1)
        features = surroundings.posed(photo[None], probes.repeat(len(attitudes), 1)[None], steps[None])[0]
        queries = PROBE_SHARPNESS * F.normalize(features, dim=0).T
        odds = torch.stack([(queries @ tile).logsumexp(1).float() for tile in tiles]).logsumexp(0)
        return attitudes[odds.view(len(attitudes), -1).mean(1).topk(count).indices]

    turns = [2 * math.pi * index / TURNS for index in range(TURNS)]
    coarse = [(turn, math.log(scale), *tilt) for turn in turns for scale in SCALES for tilt in TILTS]
    found, moves = best_of(photo.new_tensor(coarse), FOLLOWED), photo.new_tensor(FIRST_MOVES).diag()
    for number in range(ROUNDS):
        nearby = found[:, None] + torch.cat([moves, -moves, 0 * moves[:1]]) / 2**number
        found = best_of(nearby.flatten(0, 1), FOLLOWED)
    return found[0]


def true_steps(matches: Tensor) -> Tensor:
    """(batch, cells, 2, 2), from the homography that best fits (batch, rows, columns, 2) places, which may be NaN."""
    size = matches.new_tensor(matches.shape[2:0:-1])
    points, places = (cell_centres(matches[..., 0]) - size / 2) / size[0], matches.flatten(1, 2) / size[0]
    known = places[..., :1].isfinite()
    places = (places - places.nanmean(1, keepdim=True)).nan_to_num()
    points = F.pad(points, (0, 1), value=1).expand(len(places), -1, -1)
    # For each axis, place x (1 + c . point) = a . point: linear in the homography's eight numbers.
    rows = [
        torch.cat([(1 - axis) * points, axis * points, -places[..., axis, None] * points[..., :2]], -1) * known
        for axis in (0, 1)
    ]
    design, wanted = torch.cat(rows, 1), places.mT.flatten(1)[..., None]
    with torch.autocast(matches.device.type, enabled=False):
        ridge = FIT_RIDGE * torch.eye(8, device=matches.device)
        solved = torch.linalg.solve(design.mT @ design + ridge, design.mT @ wanted)[..., 0]
        homography = F.pad(solved, (0, 1), value=1).view(-1, 3, 3)
        moved = points @ homography.mT
    near = moved[..., 2:, None].clamp_min(LEAST_NEARNESS)
    (a, b), (c, d) = (near * homography[:, None, :2, :2] - moved[..., :2, None] * homography[:, None, 2:, :2]).permute(
        2, 3, 0, 1
    )
    area = (a * d - b * c).clamp_min(FIT_RIDGE)
    return torch.stack([d, -b, -c, a], -1).unflatten(-1, (2, 2)) * near.square() / area[..., None, None]
