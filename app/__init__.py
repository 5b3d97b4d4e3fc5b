"""The Gradio page."""

from .page import build_page
from .server import launch

__all__ = ["build_page", "launch"]
