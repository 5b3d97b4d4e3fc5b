"""Serving the page."""

import gradio as gr

from crosspin import InputError
from crosspin.bundled import EXAMPLES

LARGEST_UPLOAD = "4gb"
# System fonts, so that the page asks no other host for anything.
THEME = gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"])
CSS = """
#photo img { cursor: crosshair; }
#result .status { font-size: 1.15em; font-weight: 600; padding: 2px 10px; border-radius: 6px; }
#result .status { color: #fff; background: #6b7280; }
#result .status.verified { background: #15803d; }
#result .status.guess { background: #b45309; }
#result .status.error { background: #b91c1c; }
#result .place { font-size: 1.3em; font-weight: 600; margin: 0 10px; user-select: all; }
#result p { margin: 6px 0; }
#result .model { font-size: 0.85em; opacity: 0.75; }
"""


def launch(page: gr.Blocks, host: str | None = None, port: int | None = None) -> None:
    """On loopback, unless `host` or GRADIO_SERVER_NAME (which Spaces sets) says otherwise."""
    try:
        page.launch(
            server_name=host,
            server_port=port,
            theme=THEME,
            css=CSS,
            allowed_paths=[str(EXAMPLES)],
            max_file_size=LARGEST_UPLOAD,
            enable_monitoring=False,
            run_history=False,
            footer_links=[],
            share=False,
            ssr_mode=False,
        )
    except (OSError, OverflowError) as error:
        raise InputError("Cannot listen on that host and port; choose others with --host and --port.") from error
