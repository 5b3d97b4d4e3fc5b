"""Backends, which turn a photo, a click and a window of a reference into an answer."""
