"""The shared frozen backbone, the networks built on it, and their checkpoint files."""
