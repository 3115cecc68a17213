"""Loading a result from its directory, a .seg.nrrd or an FDI label map. It needs no PyTorch."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..anatomy.labels import Layer
from ..core.volume import Grid
from ..errors import ToothSegError
from ..results.result import Result, transform_structures
from ..results.review import ReviewReason
from ..results.structure import BoundaryQuality, Structure, Tooth
from .label_edits import Edits, apply_edits, find_edits, is_same_structure
from .label_files import flip_axes, read_structures, validate_layout
from .label_maps import DEFAULT_SCHEME, read_label_map
from .legacy_results import estimate_corrected_affine
from .mask_archive import read_masks
from .report import Report
from .result_files import LABEL_MAP_FILES, SEGMENTS_FILE, ResultFiles, find_results
from .slicer_segments import SEGMENTS_SUFFIX
from .transaction import lock_for_reading

UNKNOWN = "unknown"
# No correction moves a tooth's centre this far from every reported centre, but a changed header does.
MAX_CENTRE_SHIFT_MM = 5
# One tooth alone may have been redrawn elsewhere.
MIN_DISPLACED_TOOTH_COUNT = 2
# Format 1 stores the review reason only as its sentence, which therefore must not follow `ReviewReason`.
_BOUNDARY_QUALITIES = {
    "Part of its outline is unclear in the scan.": BoundaryQuality.UNCERTAIN,
    "Metal hides part of its outline.": BoundaryQuality.HIDDEN_BY_METAL,
    ReviewReason.UNCERTAIN_BOUNDARY.code: BoundaryQuality.UNCERTAIN,
    ReviewReason.METAL_ARTEFACT.code: BoundaryQuality.HIDDEN_BY_METAL,
}

logger = logging.getLogger(__name__)


def read_result(path: Path) -> Result:
    """Return the result at `path`, with any edits to its label files. See `read_result_source`."""
    return read_result_source(path)[0]


def read_result_source(path: Path, scheme: str | None = None, flip: Sequence[str] = ()) -> tuple[Result, ResultFiles]:
    """Return a result and its files, which have no report if `path` is a lone label file.

    Args:
        path: A result directory, a report, a .seg.nrrd or a label map. If it is one of a result's label files, edits to
            the result's other label files are ignored.
        scheme: The meaning of a label map's values. By default only teeth and pulps are read.
        flip: The LPS axes, of "xyz", that a label file's header has reversed. With `scheme` or `flip`, the file is
            read by itself.
    """
    directory = path if path.is_dir() else path.parent
    with lock_for_reading(directory):
        if not path.exists():
            raise ToothSegError(f"The result {path} does not exist.")
        results = find_results(directory)
        if path.is_dir() or any(path.name == files.report_name for files in results):
            if flip or scheme not in (None, DEFAULT_SCHEME):
                raise ToothSegError(f"--scheme and --flip describe a label file, but {path} is a complete result.")
            files = _choose_result(
                path, [files for files in results if path.is_dir() or path.name == files.report_name]
            )
            return read_stored_result(files), files
        for files in results:
            if path.name in files.label_layers and path.name in files.list_files() and not (scheme or flip):
                return read_stored_result(files, path.name), files
        return _read_label_file(path, scheme, flip), ResultFiles(path)


def read_stored_result(files: ResultFiles, label_name: str | None = None) -> Result:
    """Read a result from a directory that the caller has locked. `label_name` selects the only label file to use."""
    report = files.read_report()
    has_masks = files.masks_name in files.list_files()
    # The masks include the edits of every label file that an export has kept.
    names = files.list_modified_files() if has_masks else files.list_edited_files()
    edited_names = [name for name in names if name in files.label_layers and label_name in (None, name)]
    try:
        if has_masks:
            structures, excluded_numbers = read_masks(files.path / files.masks_name)
            result = replace(_create_result(structures, report), excluded_numbers=excluded_numbers)
            result = _merge_edits(result, files, edited_names)
        else:
            result = _read_without_masks(files, [label_name] if label_name else edited_names, bool(edited_names))
        if edited_names:
            _validate_positions(result, files, edited_names)
    except (LookupError, TypeError, ValueError) as error:
        raise ToothSegError(f"{files.path / files.report_name} is damaged ({error!r}).") from error
    return result


def _read_label_file(path: Path, scheme: str | None, flip: Sequence[str]) -> Result:
    label_file = read_structures(path, tuple(Layer) if scheme else [Layer.TEETH], scheme or DEFAULT_SCHEME)
    is_segmentation = path.name.lower().endswith(SEGMENTS_SUFFIX)
    if not label_file.structures and is_segmentation and not label_file.provenance:
        raise ToothSegError(f"{path} has no segment with a ToothSeg tag or the SNOMED code of a tooth.")
    if not label_file.structures and label_file.note and not is_segmentation:
        raise ToothSegError(f"{path} is not an FDI label map: none of its values is a tooth's number.")
    result = _correct_header(_create_result(label_file.structures, label_file.provenance, label_file.grid))
    if flip:
        result = flip_axes(result, flip)
    # ToothSeg's segments may be those of a mirrored scan, whose numbers a user has corrected.
    if not label_file.provenance:
        try:
            validate_layout(result)
        except ToothSegError as error:
            raise ToothSegError(f"In {path}, {error}.") from error
    return _append_note(result, label_file.note)


def _choose_result(directory: Path, results: Sequence[ResultFiles]) -> ResultFiles:
    if not results:
        raise ToothSegError(f"{directory} holds no ToothSeg report, so give a label map or a .seg.nrrd file.")
    if len(results) > 1 and results[0].case_code:
        listed = ", ".join(files.report_name for files in results)
        raise ToothSegError(f"{directory} holds {len(results)} results, so give the report of one: {listed}.")
    return results[0]


def _create_result(structures: tuple[Structure, ...], report: Report, default_grid: Grid | None = None) -> Result:
    geometry = report.get("grid", {})
    grid = (
        Grid(tuple(geometry["shape"]), np.array(geometry["affine"])) if geometry or not default_grid else default_grid
    )
    return Result(
        structures,
        grid,
        report.get("model", UNKNOWN),
        report.get("device", UNKNOWN),
        report.get("seconds", {}),
        stored_affine=np.array(geometry["stored_affine"]) if geometry.get("stored_affine") else None,
        model_digest=report.get("model_digest"),
        note=report.get("note"),
        edited=report.get("edited", False),
        version=report.get("version"),
    )


def _correct_header(result: Result) -> Result:
    """Move structures that were read from a label file to the corrected frame."""
    if result.stored_affine is None:
        return result
    correction = result.grid.affine @ np.linalg.inv(result.stored_affine)
    return replace(result, structures=transform_structures(result.structures, correction))


def _append_note(result: Result, note: str) -> Result:
    return result if note in (result.note or "") else replace(result, note=f"{result.note or ''} {note}".strip())


def _merge_edits(result: Result, files: ResultFiles, names: Sequence[str]) -> Result:
    edits: Edits = {}
    for name in names:
        label_file = read_structures(files.path / name, files.label_layers[name])
        result = _append_note(result, label_file.note)
        for number, structure in find_edits(result, label_file.structures, files.label_layers[name]).items():
            if not is_same_structure(edits.setdefault(number, structure), structure):
                raise _create_conflict_error(files, names, f"change {number} in different ways")
    logger.info("Applying edits to %d structures", len(edits))
    return apply_edits(result, edits)


def _validate_positions(result: Result, files: ResultFiles, edited_names: Sequence[str]) -> None:
    """Refuse a label file that was saved without its origin, directions or voxel size."""
    entries = files.read_report()["teeth"]
    numbers = {entry["number"] for entry in entries}
    teeth = [tooth for tooth in result.teeth if tooth.number in numbers]
    displaced_count = sum(not _find_entry(tooth, entries) for tooth in teeth)
    if displaced_count >= max(len(teeth) / 2, MIN_DISPLACED_TOOTH_COUNT):
        raise ToothSegError(
            f"In {files.path / edited_names[0]}, {displaced_count} of {len(teeth)} teeth have moved by over "
            f"{MAX_CENTRE_SHIFT_MM} mm, so save it again with the original origin, directions and voxel size."
        )


def _find_entry(structure: Structure, entries: Sequence[Report]) -> Report:
    """Return the report's entry at the position of `structure`, which may have been renumbered, or an empty one."""
    distances_mm = [np.linalg.norm(structure.centre_mm - entry["centre_lps_mm"]) for entry in entries]
    return entries[int(np.argmin(distances_mm))] if min(distances_mm, default=np.inf) <= MAX_CENTRE_SHIFT_MM else {}


def _read_without_masks(files: ResultFiles, preferred_names: Sequence[str], is_edited: bool) -> Result:
    """Read a result of format 1, or one whose masks were deleted, from its label files and STL files."""
    # Its VTK modules would slow every import of the API.
    from .stored_meshes import recover_mask

    report = files.read_report()
    available = [name for name in files.list_files() if name in files.label_layers]
    segments_name = files.prefix + SEGMENTS_FILE
    if segments_name in preferred_names and len(preferred_names) > 1:
        raise _create_conflict_error(files, preferred_names, "were edited")
    # The segments have the finer grid and the flags.
    use_segments = segments_name in (preferred_names or available)
    names = [name for name in available if (name == segments_name) == use_segments]
    if not names:
        raise ToothSegError(f"The result in {files.path} has no masks, label map or .seg.nrrd, so segment it again.")
    label_files = [read_structures(files.path / name, files.label_layers[name]) for name in names]
    by_number = {structure.number: structure for label_file in label_files for structure in label_file.structures}
    structures = [by_number[number] for number in sorted(by_number)]
    grid = label_files[0].grid
    teeth_name = files.prefix + LABEL_MAP_FILES[Layer.TEETH]
    # Slicer crops a .seg.nrrd on saving.
    if use_segments and is_edited and "grid" not in report and teeth_name in available:
        grid = read_label_map(files.path / teeth_name)[1]
    result = _create_result(tuple(structures), report, grid)
    if report.get("header_corrected") and "grid" not in report:
        if (affine := estimate_corrected_affine(structures, grid, report)) is None:
            raise ToothSegError(
                f"The result in {files.path} does not record its --axes or --spacing correction, so segment it again."
            )
        result = replace(result, grid=Grid(grid.shape, affine), stored_affine=grid.affine)
    result = _correct_header(result)
    for label_file in label_files:
        result = _append_note(result, label_file.note)
    mesh_names = set(files.list_files()).difference(files.list_modified_files())
    entries = {entry["number"]: entry for entry in (*report["teeth"], *report.get("structures", ()))}
    structures = []
    for structure in result.structures:
        entry = entries.get(structure.number, {})
        nearest_entry = _find_entry(structure, report["teeth"]) if isinstance(structure, Tooth) else {}
        mesh_name = f"stl/{files.prefix}{nearest_entry.get('number')}.stl"
        if mesh_name in mesh_names and (mask := recover_mask(structure.mask, files.path / mesh_name)):
            structure = replace(structure, mask=mask)
            entry = nearest_entry
        structures.append(structure if use_segments else _restore_flags(structure, entry))
    return replace(result, structures=tuple(structures), edited=files.is_corrected() or is_edited)


def _restore_flags(structure: Structure, entry: Report) -> Structure:
    structure = replace(
        structure,
        confidence=entry["confidence"] if entry.get("number") == structure.number else 1.0,
        cut=entry.get("cut_by_scan_edge", structure.cut),
        checked=entry.get("checked", False),
    )
    quality = _BOUNDARY_QUALITIES.get(entry.get("doubt_code") or entry.get("doubt") or "")
    return replace(structure, boundary_quality=quality) if quality and isinstance(structure, Tooth) else structure


def _create_conflict_error(files: ResultFiles, names: Sequence[str], predicate: str) -> ToothSegError:
    return ToothSegError(f"{' and '.join(names)} in {files.path} {predicate}, so give the file to use as the source.")
