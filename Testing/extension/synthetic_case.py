"""A small scan and ready-made results, whose structures are spheres."""

from dataclasses import replace

import numpy as np

from ToothSegLib.core.volume import Grid, Volume
from ToothSegLib.results.result import Result
from ToothSegLib.results.structure import create_structure

MANDIBLE = 1
LEFT_CANAL = 3
CENTRES_MM = {35: np.array([-5.5, 0, 0]), 36: np.array([0.0, 0, 0]), 37: np.array([7.0, 0, 0])}
GRID = Grid.from_centre((0, 0, 0), (64, 30, 40), 1.0)
SCAN = Volume(np.random.default_rng(0).integers(0, 1000, GRID.shape, np.int16), GRID.affine)


def create_sphere(number, centre_mm, radius_mm):
    grid = Grid.from_points([centre_mm], 0.5, radius_mm + 1)
    distances = np.linalg.norm(grid.map_index_to_lps(np.moveaxis(np.indices(grid.shape), 0, -1)) - centre_mm, axis=-1)
    occupancy = (0.5 + (radius_mm - distances) / 0.5).clip(0, 1)
    return create_structure(number, Volume((occupancy * 255).round().astype(np.uint8), grid.affine))


TEETH = tuple(create_sphere(number, centre, 2.5) for number, centre in CENTRES_MM.items())
PULPS = tuple(create_sphere(100 + number, centre, 1) for number, centre in CENTRES_MM.items())
BONES = (create_sphere(MANDIBLE, (0, 0, -3), 6), create_sphere(LEFT_CANAL, (9, 0, -7), 1.5))
TEETH_RESULT = Result(
    TEETH, GRID, "cascade", "cpu", model_digest="ab" * 32, note='A "note"; 5% <a>: é.', version="0.2.9"
)
LAYERED_RESULT = replace(TEETH_RESULT, structures=BONES + TEETH + PULPS)
