"""Scoring answers against known ones."""
