"""Photos: their pixels, and what their tags say about the camera."""
