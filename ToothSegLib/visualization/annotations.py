"""Text annotations on images."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

BACKGROUND = (18, 20, 24)
# Font sizes and distances are in pixels.
SMALL_FONT_SIZE = 14
TITLE_FONT_SIZE = 16
LARGE_FONT_SIZE = 18
# The distance from an image's edge to the centre of a title or a side marker.
TEXT_INSET = 14
STROKE_WIDTH = 2


def draw_text(image: Image.Image, text: str, centre: ArrayLike, font_size: int = SMALL_FONT_SIZE) -> None:
    """Draw white text with a black stroke, in place. `centre` is (x, y) in pixels."""
    x, y = np.asarray(centre, float)
    font = _load_font(font_size)
    ImageDraw.Draw(image).text((x, y), text, "white", font, "mm", stroke_width=STROKE_WIDTH, stroke_fill="black")


def mark_sides(image: Image.Image) -> Image.Image:
    """Draw "R" and "L" in place, and return `image`. As in radiology, the patient's right is on the image's left."""
    draw_text(image, "R", (TEXT_INSET, image.height / 2), LARGE_FONT_SIZE)
    draw_text(image, "L", (image.width - TEXT_INSET, image.height / 2), LARGE_FONT_SIZE)
    return image


@cache
def _load_font(font_size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(font_size)
