"""Georeferences, references, photos and cameras. Only this package uses rasterio and pyproj."""
