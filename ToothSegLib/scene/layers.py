"""The rules that relate a result's structures: none overlap within a layer, and a pulp follows its tooth."""

from collections.abc import Mapping
from dataclasses import replace
from uuid import uuid4

import numpy as np
from scipy.spatial import KDTree

from ..anatomy.labels import LABEL_TABLE
from ..core.volume import Volume
from ..geometry.rasterise import reslice_volume
from ..results.masks import MAX_OCCUPANCY, SURFACE_OCCUPANCY
from ..results.renumbering import Teeth
from ..results.structure import Structure, Tooth

# By segment ID.
type Structures = Mapping[str, Structure]

PULP_LABEL_BY_TOOTH = {definition.parent: label for label, definition in LABEL_TABLE.items() if definition.parent}


def filterTeeth(structures: Structures) -> Teeth:
    """Return the teeth and implants."""
    return {segmentId: structure for segmentId, structure in structures.items() if isinstance(structure, Tooth)}


def getParentIds(structures: Structures) -> dict[str, str]:
    """Return the segment ID of every pulp's tooth. Of two teeth with the same number, it is the nearer."""
    parentIds = {}
    for pulpId, pulp in structures.items():
        distances = {
            toothId: float(np.linalg.norm(tooth.centre_mm - pulp.centre_mm))
            for toothId, tooth in structures.items()
            if tooth.number == pulp.definition.parent
        }
        if distances:
            parentIds[pulpId] = min(distances, key=distances.__getitem__)
    return parentIds


def replaceTeeth(structures: Structures, teeth: Teeth) -> tuple[Structures, list[str]]:
    """Return `structures` with corrected `teeth`, and with the pulps renumbered, merged, split or deleted to match.

    Returns:
        The structures, and the IDs of the pulps that have no label because their teeth no longer have an FDI number.
        Those pulps are not among the structures.
    """
    parentIds = getParentIds(structures)
    reshapedTeeth = {
        toothId: tooth
        for toothId, tooth in teeth.items()
        if toothId not in structures or tooth.mask is not structures[toothId].mask
    }
    pulps = {
        toothId: (pulpId, structures[pulpId])
        for pulpId, toothId in parentIds.items()
        if toothId in teeth and toothId not in reshapedTeeth
    }
    retainedIds = {pulpId for pulpId, _pulp in pulps.values()}
    if reshapedTeeth and (affected := [structures[pulpId] for pulpId in parentIds if pulpId not in retainedIds]):
        pulps |= {toothId: (uuid4().hex, pulp) for toothId, pulp in _distributePulps(affected, reshapedTeeth).items()}

    corrected = {
        segmentId: structure
        for segmentId, structure in structures.items()
        if not isinstance(structure, Tooth) and segmentId not in parentIds
    }
    unlabelledIds = []
    for toothId, (pulpId, pulp) in pulps.items():
        label = PULP_LABEL_BY_TOOTH.get(teeth[toothId].number)
        if label:
            corrected[pulpId] = pulp if pulp.number == label else replace(pulp, number=label)
        elif pulpId in structures:
            unlabelledIds.append(pulpId)
    return {**corrected, **teeth}, unlabelledIds


def eraseOverwrittenVoxels(previous: Structures, current: Structures) -> dict[str, Volume]:
    """Return a new mask for every structure that another in its layer has grown into since `previous`."""
    masks: dict[str, Volume] = {}
    for editedId, edited in current.items():
        if editedId not in previous or edited.mask is previous[editedId].mask:
            continue
        gained = edited.mask.voxels > SURFACE_OCCUPANCY
        gained &= reslice_volume(previous[editedId].mask, edited.mask.grid) <= SURFACE_OCCUPANCY
        if not gained.any():
            continue
        gainedMask = Volume(gained * np.uint8(MAX_OCCUPANCY), edited.mask.affine)
        for neighbourId, neighbour in current.items():
            if neighbourId != editedId and neighbour.definition.layer is edited.definition.layer:
                mask = masks.get(neighbourId, neighbour.mask)
                overwritten = reslice_volume(gainedMask, mask.grid) > SURFACE_OCCUPANCY
                if mask.voxels[overwritten].any():
                    masks[neighbourId] = Volume(mask.voxels * ~overwritten, mask.affine)
    return masks


def _distributePulps(pulps: list[Structure], teeth: Teeth) -> dict[str, Structure]:
    """Give every voxel of `pulps` to the nearest tooth, and return the resulting pulps by tooth ID."""
    pointsMm = np.concatenate([pulp.points_mm for pulp in pulps])
    nearest = np.argmin([KDTree(tooth.points_mm).query(pointsMm)[0] for tooth in teeth.values()], axis=0)
    distributed = {}
    for toothIndex, toothId in enumerate(teeth):
        if len(toothPointsMm := pointsMm[nearest == toothIndex]):
            grid = pulps[0].mask.grid.get_covering_grid(toothPointsMm, 1)
            voxels = np.zeros(grid.shape, np.uint8)
            voxels[tuple(grid.map_lps_to_index(toothPointsMm).round().astype(int).T)] = MAX_OCCUPANCY
            distributed[toothId] = replace(pulps[0], mask=Volume(voxels, grid.affine), checked=False)
    return distributed
