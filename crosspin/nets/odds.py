"""Evidence that no single cell can veto."""

from torch import Tensor

CHANGED_OR_HIDDEN = 0.5  # The share of each cell's belief that is kept for its not being on the map at all.


def robust_log_odds_(odds: Tensor) -> Tensor:
    """From how much likelier than chance a place is. In place, as the tensor can be hundreds of megabytes."""
    return odds.mul_(1 - CHANGED_OR_HIDDEN).add_(CHANGED_OR_HIDDEN).log_()
