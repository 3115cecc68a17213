"""A small oblique scan with spherical structures, for the tests of formats."""

import numpy as np
from dicom_files import save_datasets
from scipy.spatial.transform import Rotation
from shapes import create_sphere_mask

from ToothSegLib import Grid, Result, Structure, Tooth, Volume
from ToothSegLib.core.volume import create_affine
from ToothSegLib.export.context import ExportContext
from ToothSegLib.export.exporter import export_result
from ToothSegLib.export.result_directory import ResultDirectory
from ToothSegLib.io.read_options import ReadOptions
from ToothSegLib.io.scans import open_scan
from ToothSegLib.results.structure import BoundaryQuality

CENTRES_MM = {11: (-5, -4, 4), 36: (6, 5, -3), 75: (6, -6, -4), 91: (-6, 6, -4), 201: (5, 5, 5)}
TEETH = tuple(
    Tooth(number, create_sphere_mask(centre, 3), confidence=0.9, boundary_quality=BoundaryQuality.UNCERTAIN)
    for number, centre in CENTRES_MM.items()
)
# The mandible overlaps tooth 36, which contains its pulp.
STRUCTURES = (
    Structure(1, create_sphere_mask((4, 3, -4), 5)),
    Structure(3, create_sphere_mask((-5, -5, -6), 2)),
    *TEETH[:-1],
    Structure(136, create_sphere_mask(CENTRES_MM[36], 1.8)),
    TEETH[-1],
)
GRID = Grid.from_centre(0, (41, 43, 45), 0.7).apply_transform(
    create_affine(Rotation.from_rotvec((0.2, -0.1, 0.3)).as_matrix())
)
SCAN = Volume(np.random.default_rng(0).integers(0, 3000, GRID.shape, np.int16), GRID.affine)
TILTED_SCAN = Volume(SCAN.voxels, GRID.affine @ create_affine([[1, 0, 0], [0.3, 1, 0], [0, 0, 1]], (0, -6, 0)))


def export_from_dicom(datasets, directory, formats, structures=TEETH):
    """Save the datasets in `directory`/dicom, export the structures on that scan, and return the result's directory."""
    save_datasets(datasets, directory / "dicom")
    stored = open_scan(directory / "dicom", ReadOptions())
    result = Result(structures, stored.volume.grid, "<script>alert(1)</script>", "cpu")
    export_result(ExportContext(result, stored.volume, stored.stack), ResultDirectory(directory / "result"), formats)
    return directory / "result"
