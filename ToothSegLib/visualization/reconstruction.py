"""A pre-training window beside its masked input and the network's reconstruction."""

import numpy as np
from PIL import Image

from ..core.volume import Array
from .annotations import BACKGROUND, TITLE_FONT_SIZE, draw_text
from .colours import MAX_PIXEL_VALUE, apply_window

TITLES = ("Scan", "Masked", "Reconstructed")
MASK_COLOUR = (50, 80, 140)
WINDOW_PERCENTILES = (1, 99.8)
# In pixels.
PANEL_WIDTH = 400
PANEL_GAP = 6
TITLE_HEIGHT = 28


def draw_reconstruction(views: Array) -> Image.Image:
    """Draw the axial and the coronal slice that have the largest area in the top third of the intensity window.

    `views` has shape (view, slice, row, column), in the order of `TITLES`. Masked voxels are NaN.
    """
    window_min, window_max = np.percentile(views[0], WINDOW_PERCENTILES)
    is_dense = views[0] > (window_min + 2 * window_max) / 3
    axial = views[:, is_dense.sum((1, 2)).argmax()]
    coronal = views[:, ::-1, is_dense.sum((0, 2)).argmax()]
    planes = np.concatenate([axial, coronal], 1)
    pixels = apply_window(planes, window_min, window_max) * MAX_PIXEL_VALUE
    panels = np.where(np.isnan(planes)[..., None], MASK_COLOUR, pixels[..., None]).astype(np.uint8)
    panel_height = PANEL_WIDTH * planes.shape[1] // planes.shape[2]
    image_size = (len(TITLES) * (PANEL_WIDTH + PANEL_GAP) - PANEL_GAP, TITLE_HEIGHT + panel_height)
    image = Image.new("RGB", image_size, BACKGROUND)
    for column, (title, panel) in enumerate(zip(TITLES, panels, strict=True)):
        left = column * (PANEL_WIDTH + PANEL_GAP)
        resized = Image.fromarray(panel).resize((PANEL_WIDTH, panel_height), Image.Resampling.NEAREST)
        image.paste(resized, (left, TITLE_HEIGHT))
        draw_text(image, title, (left + PANEL_WIDTH / 2, TITLE_HEIGHT / 2), TITLE_FONT_SIZE)
    return image
