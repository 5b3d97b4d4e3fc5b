"""Views of an orthophoto with building heights, from the air and from the street, with every pixel's true place."""

from crosspin.training.data.render.drone import render_view
from crosspin.training.data.render.street import World, render_street

__all__ = ["World", "render_street", "render_view"]
