"""masks.npz: a result's occupancy masks and flags, without loss. It holds no voxel of the scan."""

import json
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import numpy as np

from ..core.volume import Volume
from ..errors import ToothSegError
from ..results.result import Result
from ..results.structure import BoundaryQuality, Structure, Tooth, create_structure

INDEX_MEMBER = "structures.json"
EXCLUDED_MEMBER = "excluded.json"


def write_masks(result: Result, path: Path) -> None:
    """Write the structures, and only the labels of those that a selection excludes. Equal results give equal bytes."""
    documents = {
        INDEX_MEMBER: [_describe_structure(structure) for structure in result.structures],
        EXCLUDED_MEMBER: [int(number) for number in result.excluded_numbers],
    }
    # numpy.savez_compressed has no compression level, and its default takes several times as long.
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, document in documents.items():
            with archive.open(name, "w") as member:
                member.write(json.dumps(document).encode())
        for index, structure in enumerate(result.structures):
            with archive.open(f"{index}.npy", "w") as member:
                np.save(member, np.ascontiguousarray(structure.mask.voxels), allow_pickle=False)


def read_masks(path: Path) -> tuple[tuple[Structure, ...], tuple[int, ...]]:
    """Return the structures, and the labels that a selection excludes."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            entries = json.loads(archive[INDEX_MEMBER])
            structures = tuple(_create_structure(entry, archive[str(index)]) for index, entry in enumerate(entries))
            return structures, tuple(json.loads(archive[EXCLUDED_MEMBER]))
    except (BadZipFile, EOFError, LookupError, TypeError, ValueError, zlib.error) as error:
        raise ToothSegError(f"{path} is damaged, so delete it to load the result from its label map.") from error


def _describe_structure(structure: Structure) -> dict[str, Any]:
    return {
        "number": int(structure.number),
        "affine": structure.mask.affine.tolist(),
        "confidence": float(structure.confidence),
        "cut": bool(structure.cut),
        "checked": bool(structure.checked),
        "outline": structure.boundary_quality.value if isinstance(structure, Tooth) else None,
    }


def _create_structure(entry: dict[str, Any], voxels: Any) -> Structure:
    structure = create_structure(entry["number"], Volume(voxels, np.array(entry["affine"])))
    structure = replace(structure, confidence=entry["confidence"], cut=entry["cut"], checked=entry["checked"])
    if isinstance(structure, Tooth):
        return replace(structure, boundary_quality=BoundaryQuality(entry["outline"]))
    return structure
