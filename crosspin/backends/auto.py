"""What `auto` adds to the matcher: where the photo does not register, the networks get a say."""

from dataclasses import replace

from crosspin.backends.answer import Answer

MOST_RUNNERS_UP = 4
# Where a network is right the matcher nearly always finds something too, so its silence counts heavily against one.
ODDS_WHERE_MATCHER_FAILS = 0.04


def with_networks(matched: Answer, networks: list[Answer]) -> Answer:
    networks = sorted(map(_doubted, networks), key=lambda answer: -(answer.confidence or 0))
    # The matcher has checked its pose against the whole photo, so its guess outranks a network's.
    if matched.point is not None or not _agree(*networks):
        return replace(matched, runners_up=(*matched.runners_up[: MOST_RUNNERS_UP - len(networks)], *networks))
    best, *others = networks
    note = f"Geometry could not confirm this; it is {best.source}'s guess."
    return replace(best, notes=(*best.notes, note), runners_up=(*others, *matched.runners_up)[:MOST_RUNNERS_UP])


def _agree(first: Answer, second: Answer) -> bool:
    """Alone, a network that contradicts the matcher is nearly always wrong."""
    assert first.box is not None and second.box is not None
    overlap = (first.box[:2] < second.box[2:]).all() and (second.box[:2] < first.box[2:]).all()
    return first.plausible and second.plausible and bool(overlap)


def _doubted(answer: Answer) -> Answer:
    if answer.confidence is None:
        return answer
    right = answer.confidence * ODDS_WHERE_MATCHER_FAILS
    return replace(answer, confidence=right / (right + 1 - answer.confidence))
