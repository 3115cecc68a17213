"""Where the models, icons and other data files are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel has the directory inside the package; a clone and a Slicer installation have it alongside.
RESOURCES = _PACKAGE / "Resources" if (_PACKAGE / "Resources").is_dir() else _PACKAGE.parent / "Resources"
