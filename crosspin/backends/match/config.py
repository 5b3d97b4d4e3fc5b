"""Every number that tunes the matcher from the air.

`crosspin calibrate` stores them in the checkpoint, beside the calibration that holds only for them, and the matcher
reads them from there. To try another value, change it in the checkpoint's `config` and calibrate again.
A *span* is the width of the view on the ground, and a *cell* is one descriptor of the stage at hand.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class MatchConfig:
    # Search. The photo's scale is unknown, so it is tried at these sides, each averaged over so many quarter turns.
    photo_sizes: Sequence[Sequence[int]] = ((224, 4), (126, 4), (336, 2))
    best_cell_ratio: float = 1.4  # Photo cells for each map cell, at which the descriptor does best.
    most_points: int = 320
    matches_per_point: int = 3
    hypotheses: int = 3000
    least_baseline_cells: float = 3  # Between the two matches that make a hypothesis.
    scales: Sequence[float] = (0.2, 2.2)  # Map cells for each photo cell.
    tempering: float = 0.7  # Neighbouring cells are far from independent, so each is trusted less than in training.
    off_map_log_odds: float = -0.5
    polished: int = 12
    distinct_proposal_share: float = 0.5  # Of a proposal's spread.
    polish_reaches_cells: Sequence[float] = (1.3, 1.1, 0.9, 0.7, 0.6)
    half_weight_odds: float = 4
    # Hints and tags bring a pose forward by this much for each that it fits. They rule nothing out.
    prior_bonus: float = 0.3
    position_votes: float = 2
    position_fits_spans: float = 0.75
    heading_fits_deg: float = 25
    scale_fits: Sequence[float] = (0.75, 1.6)
    # A second look, at twice the resolution. Smaller windows are enlarged already, and larger would take too long.
    closer_sides_m: Sequence[float] = (230, 1000)
    closer_metres_per_pixel: float = 0.5
    closer_confidence: float = 0.3  # It is a second chance to be wrong, so it must do better than the first.

    # The camera's fit: tilt, roll and the logarithm of the field of view, and how far each is from what is expected.
    usual_fov_deg: float = 55
    first_tilt_deg: float = 15  # Straight down is a saddle point of the fit, and drones tilt forwards.
    tilt_limits_deg: Sequence[float] = (-70, 75)
    roll_limit_deg: float = 55
    fov_limits_deg: Sequence[float] = (3, 130)
    tilt_doubt_deg: float = 60
    roll_doubt_deg: float = 12
    known_fov_doubt: float = 0.1
    unknown_fov_doubt: float = 1.2
    independent_matches: int = 12  # Blocks share the errors of relief and lens, so more add nothing to the camera.

    # Alignment.
    tried_per_size: int = 4
    screening_sides: Sequence[int] = (144, 192)
    final_side: int = 288
    least_side: int = 160  # Even a small picture is enlarged to this, to have enough blocks.
    useful_spans: float = 1.1  # Ground further from the photo's middle is too foreshortened to match.
    most_enlarged: float = 1.5
    block_cells: int = 4
    block_reach_cells: int = 7
    block_coverage: float = 0.6
    fewest_blocks: int = 8
    inlier_cells: float = 1.5
    near_cells: float = 3
    agree_share: float = 0.02  # Of the view, or else one cell: roofs and trees stand off the plane.
    phantom_blocks: int = 10  # Counted as disagreeing, so that a few blocks cannot make a high share.
    # Shares of agreeing blocks: one ends the search, and below the other a pose is not worth finishing.
    convincing: float = 0.4
    hopeless: float = 0.14
    rival_share: float = 0.7  # Places repeat, so after a convincing pose those that score this well are checked too.
    same_pose_spans: float = 0.15
    most_kept: int = 5

    # Score.
    score_side: int = 168
    fewest_tokens: int = 9
    least_contrast: float = 2  # Grey levels. Any flat picture is like any other.

    # The click.
    click_side: int = 80
    click_reach_cells: int = 9
    click_rounds: Sequence[int] = (260, 700)  # Pixels across the photo; the second is usually the map's resolution.
    finer_round_below: float = 0.8
    neighbourhood_cells: float = 2.0
    evidence_weight: float = 1.5
    coarse_share: float = 0.6  # The two looks are far from independent.
    relief_spans: float = 0.03  # How far things stand above or below the fitted plane.
    doubt_per_distance: float = 0.1  # From the nearest matches.
    prior_freedom: float = 4  # Of the Student's t around the place on the plane.

    # A traced shape.
    trace_side: int = 96
    trace_reach_cells: int = 4
    trace_scales: Sequence[float] = (0.6, 1.13, 0.04)  # The least, the most, and the step of their logarithm.
    trace_cells_trusted: float = 4  # As so many independent ones.

    # Verdict. `calibrate` fits the first two, starting from these values; the rest define what `verified` means.
    score_weights: dict[str, float] = field(
        default_factory=lambda: {"texture": 4.0, "tokens": 12.0, "descriptors": 5.0, "matches": 0.5}
    )
    registered_agreement: float = 0.25
    registered_probability: float = 0.97
    verified_confidence: float = 0.9
    verified_radius_m: float = 8
    verified_radius_spans: float = 0.07  # Where the map's scale is unknown.
    same_place_spans: float = 0.08
    horizon_spans: float = 6
    gps_disagrees_m: float = 60
    gps_disagrees_share: float = 0.3  # Of the camera's distance from its target.

    # Outline.
    outline_margin: float = 1.5  # Objects reach beyond the photo.
    outline_most_enlarged: float = 2  # In a map that is blown up further, the segmenter sees only parts.
    context_cells: int = 6
    least_overlap: float = 0.3
    background_share: float = 0.75  # Of the photo; more is the background, unless it is the proposed object.
    proposed_iou: float = 0.5
    proposal_doubt: float = 0.1  # A mask that is nothing like the proposed box keeps this much of its score.
    size_preference: float = 0.25  # People mean the building, not one side of its roof.
