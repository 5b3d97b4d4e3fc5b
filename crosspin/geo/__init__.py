"""Geometry on the Earth and in pictures: georeferences, cameras, surfaces and notations."""
