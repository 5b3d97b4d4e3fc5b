"""Run the page from a checkout with `python app.py`."""

from app import build_page

demo = build_page()

if __name__ == "__main__":
    demo.launch()
