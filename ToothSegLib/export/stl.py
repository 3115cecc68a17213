"""Binary STL, in LPS millimetres. VTK's writer is slower."""

from pathlib import Path

import numpy as np

from ..geometry.surface import Mesh

# Slicer looks for SPACE= in the header to tell LPS from RAS.
HEADER_COMMENT = "ToothSeg, millimetres. SPACE=LPS"
HEADER_BYTE_COUNT = 80
TRIANGLE_DTYPE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attributes", "<u2")])


def write_stl(mesh: Mesh, path: Path) -> None:
    """Write one mesh."""
    triangles = np.zeros(len(mesh.faces), TRIANGLE_DTYPE)
    triangles["normal"] = mesh.face_normals
    triangles["corners"] = mesh.corners_mm.swapaxes(0, 1)
    header = HEADER_COMMENT.encode().ljust(HEADER_BYTE_COUNT) + np.array(len(triangles), "<u4").tobytes()
    path.write_bytes(header + triangles.tobytes())
