"""The widgets of the Slicer module."""
