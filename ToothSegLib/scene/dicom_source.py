"""The DICOM files that Slicer loaded a scan from."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import slicer
from slicer.i18n import tr as _

from ..core.volume import RAS_TO_LPS, Grid
from ..errors import ToothSegError
from ..export.context import ExportContext
from ..io.read_options import DEFAULT_READ_OPTIONS
from .coordinates import Node, getLinearToLps

POSITION_TOLERANCE_MM = 0.5


def attachDicomSource(context: ExportContext, scanNode: Node) -> ExportContext:
    """Return `context` with the series of `scanNode`, which a DICOM SEG refers to."""
    # pydicom is slow to import, and few exports need it.
    from ..io.dicom.stacks import build_stack, group_volumes

    instanceUids = (scanNode and scanNode.GetAttribute("DICOM.instanceUIDs")) or ""
    volumes = group_volumes(Path(slicer.dicomDatabase.fileForInstance(uid)) for uid in instanceUids.split())
    if len(volumes) != 1:
        raise ToothSegError(_("A DICOM SEG needs the scan's DICOM files, so load the scan through the DICOM module."))
    stack = build_stack(Path(scanNode.GetName()), volumes[0], DEFAULT_READ_OPTIONS)
    # The loader's grid transform is part of the files' geometry. Only the linear transforms above it are undone.
    worldToDicom = RAS_TO_LPS @ np.linalg.inv(getLinearToLps(scanNode))
    if not _haveSameCorners(context.result.grid.apply_transform(worldToDicom), stack.grid):
        raise ToothSegError(_("The scan was moved or cropped after loading, so a DICOM SEG might not fit its files."))
    return replace(context, stack=stack, to_dicom=worldToDicom)


def _haveSameCorners(scanGrid: Grid, dicomGrid: Grid) -> bool:
    """Slicer may stack the slices in either order."""
    cornersByEndSlice = scanGrid.corners_mm.reshape(2, -1, 3)
    return any(
        np.abs(cornersByEndSlice[::direction].reshape(-1, 3) - dicomGrid.corners_mm).max() < POSITION_TOLERANCE_MM
        for direction in (1, -1)
    )
