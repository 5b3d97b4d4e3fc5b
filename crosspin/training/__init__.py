"""`crosspin train`."""
