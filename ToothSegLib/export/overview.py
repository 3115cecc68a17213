"""The overview image."""

from pathlib import Path

from PIL import Image

from ..visualization.overview import draw_overview
from ..visualization.rendering import render_meshes
from .context import ExportContext

# The image of a result without its scan, in pixels.
SURFACE_VIEW_SIZE = (690, 600)


def write_overview(context: ExportContext, path: Path) -> None:
    """Write the overview as PNG."""
    draw_result(context).save(path, compress_level=1)


def draw_result(context: ExportContext) -> Image.Image:
    """Return 3D views and slices of the structures or, without the scan, their 3D view from the front."""
    if context.scan is not None:
        return draw_overview(context.scan, context.result, context.meshes)
    return (
        render_meshes(context.meshes, 0, SURFACE_VIEW_SIZE) if context.meshes else Image.new("RGB", SURFACE_VIEW_SIZE)
    )
