"""Volumes, grids and their validation."""
