"""The default backend: the geometric answer when the photo registers, and otherwise the best guess, if any."""

from collections.abc import Callable
from dataclasses import replace

from crosspin.backends.answer import Answer
from crosspin.backends.match.verdict import GUESS_CONFIDENCE

MOST_RUNNERS_UP = 4


def ask_auto(ask: Callable[[str], Answer]) -> Answer:
    """`ask` puts the question to the named backend. Confidences are calibrated alike, so they can be compared."""
    matched = ask("match")
    if matched.registered:
        return matched
    guesses = [replace(matched, runners_up=()), *matched.runners_up, ask("recot"), ask("ocgnet")]
    best, *others = sorted(
        (guess for guess in guesses if guess.point is not None), key=lambda guess: -(guess.confidence or 0)
    )
    if (best.confidence or 0) < GUESS_CONFIDENCE:
        return replace(matched, runners_up=(best, *others)[:MOST_RUNNERS_UP])
    if best.source != "match":
        best = replace(best, notes=(*best.notes, f"Geometry could not confirm this; it is {best.source}'s guess."))
    return replace(best, runners_up=tuple(others[:MOST_RUNNERS_UP]))
