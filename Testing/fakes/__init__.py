"""Fakes of the parts of Slicer that only the desktop application has. The scene itself is real."""
