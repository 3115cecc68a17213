"""Wavefront OBJ, in LPS millimetres."""

from pathlib import Path

from ..geometry.surface import Mesh
from .stl import HEADER_COMMENT


def write_obj(mesh: Mesh, path: Path) -> None:
    """Write one mesh."""
    points = ("v %.4f %.4f %.4f\n" * len(mesh.points_mm)) % tuple(mesh.points_mm.ravel().tolist())
    faces = ("f %d %d %d\n" * len(mesh.faces)) % tuple((mesh.faces + 1).ravel().tolist())
    path.write_text(f"# {HEADER_COMMENT}\n{points}{faces}", encoding="ascii")
