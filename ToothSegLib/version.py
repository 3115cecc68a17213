"""What files and messages call this program."""

SOFTWARE = "ToothSeg"
VERSION = "0.4.0"
