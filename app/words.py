"""A result as HTML. File names and messages are the user's text, so everything is escaped."""

from html import escape

from crosspin import Location

STATUSES = {
    "verified": ("Verified", "The photo's geometry confirms this place."),
    "guess": ("Guess", "This is the best candidate, unconfirmed: check it by eye."),
    "not_found": ("Not found", "No position is given."),
}


def describe_result(location: Location, model: str) -> str:
    title, meaning = STATUSES[location.status]
    place, facts = "", []
    if location.lat is not None:
        place = f"{location.lat:.6f}, {location.lon:.6f}"
    elif location.x is not None:
        place = f"pixel {location.x:.0f}, {location.y:.0f}"
    if location.radius_m is not None:
        facts.append(f"90% radius {location.radius_m:g} m")
    if location.confidence is not None:
        facts.append(f"confidence {min(location.confidence, 0.99):.0%}")
    if location.evidence and location.evidence.footprint is not None:
        meaning += " The white frame is what the photo covers."
    if location.box:
        facts.append("box {:.0f}, {:.0f} to {:.0f}, {:.0f} px".format(*location.box))
    return (
        f'<p><span class="status {location.status}">{title}</span>'
        f'<span class="place">{place}</span>{" · ".join(facts)}</p>'
        f'<p>{meaning} {escape(location.message)}</p><p class="model">{escape(model)}.</p>'
    )


def describe_problem(message: str) -> str:
    return f'<p><span class="status error">Problem</span> {escape(message)}</p>'


def describe_next_step(message: str) -> str:
    return f"<p>{escape(message)}</p>"
