"""Slices, 3D views and the panorama, rendered without a graphics driver."""
