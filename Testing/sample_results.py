"""Small ready-made results, and functions to export and edit them."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk
from shapes import create_sphere_mask

from ToothSegLib import Grid, Result, Structure, Tooth
from ToothSegLib.export.context import ExportContext
from ToothSegLib.export.exporter import export_result
from ToothSegLib.export.result_directory import ResultDirectory
from ToothSegLib.results.structure import BoundaryQuality

GRID = Grid.from_centre((0.03, 0.07, 0.11), (44, 44, 44), 0.6)
RESULT = Result(
    (
        Tooth(11, create_sphere_mask((-5, 0, 4), 3), confidence=0.91234567, boundary_quality=BoundaryQuality.UNCERTAIN),
        Tooth(17, create_sphere_mask((5, 5, 4), 2.5), confidence=0.6),
        Tooth(47, create_sphere_mask((5, -5, -4), 2.5), confidence=0.8, cut=True),
    ),
    GRID,
    "sample",
    "cpu",
    {"Reading the scan": 0.25},
    model_digest="0123456789abcdef" * 4,
    note='A "note" with \\ and ü.',
)
SECOND_RESULT = replace(
    RESULT, structures=(Tooth(11, create_sphere_mask((0, 5, 0), 2)), Tooth(12, create_sphere_mask((0, -5, 0), 2)))
)
# The mandible overlaps tooth 47, and the pulp lies inside tooth 11.
LAYERED_RESULT = replace(
    RESULT,
    structures=(
        Structure(1, create_sphere_mask((3, -3, -5), 5), confidence=0.7, cut=True),
        Structure(3, create_sphere_mask((-7, -7, -8), 1.5)),
        *RESULT.structures,
        Structure(111, create_sphere_mask((-5, 0, 4), 1.5)),
    ),
)
FORMATS = ("stl", "nifti", "csv")


def export_sample(result, directory, formats=FORMATS, case_code="", offset_mm=0, **options):
    export_result(ExportContext(result, offset_mm=offset_mm), ResultDirectory(directory, case_code), formats, **options)


def read_files(directory, include_hidden=True):
    """Return every file's content by its relative path."""
    files = {path.relative_to(directory).as_posix(): path for path in directory.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in files.items() if include_hidden or not name.startswith(".")}


def read_labels(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(path))


def edit_labels(path, replacements=(), shrink=None):
    """Replace label values in a file, and erase the first third of the voxels of the label `shrink`."""
    image = sitk.ReadImage(path)
    labels = sitk.GetArrayFromImage(image)
    for old_value, new_value in dict(replacements).items():
        labels[labels == old_value] = new_value
    indices = np.flatnonzero(labels == shrink)
    labels.flat[indices[: len(indices) // 3]] = 0
    edited = sitk.GetImageFromArray(labels, isVector=labels.ndim > 3)
    edited.CopyInformation(image)
    for key in image.GetMetaDataKeys():
        if key.startswith(("Segment", "ToothSeg")):
            edited.SetMetaData(key, image.GetMetaData(key))
    sitk.WriteImage(edited, path, True)
