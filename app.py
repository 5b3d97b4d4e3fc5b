"""Run the page from a checkout with `python app.py`. Hugging Face Spaces runs this file too."""

from app import build_page, launch
from crosspin import Locator

demo = build_page(Locator())

if __name__ == "__main__":
    launch(demo)
