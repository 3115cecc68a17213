"""Slicer's nodes and views, and the handle on the worker process. Nothing here uses Qt or PyTorch."""
