"""`crosspin bench`."""
