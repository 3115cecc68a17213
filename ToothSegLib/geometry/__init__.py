"""Meshes, rasterisation and mask editing, without PyTorch."""
