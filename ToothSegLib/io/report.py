"""report.json: a result's measurements and provenance. It names neither the patient nor the scan's file."""

import json
import zlib
from pathlib import Path
from typing import Any

from ..errors import ToothSegError
from ..results.result import Result, format_tooth_count
from ..results.review import get_review_reason
from ..results.structure import Structure, Tooth
from ..version import SOFTWARE, VERSION

FORMAT_VERSION = 2
CHECKSUM_FIELD = "checksum"

type Report = dict[str, Any]


def format_summary(result: Result) -> str:
    """Return one sentence with the number of teeth."""
    if result.excluded_numbers:
        return f"This is a selection of {format_tooth_count(result.teeth)}."
    if not result.teeth:
        return "No teeth were found in this scan."
    return f"Found {format_tooth_count(result.teeth)}."


def get_provenance(result: Result) -> Report:
    """Return the report fields that identify the software, the model and the scan's geometry."""
    return {
        "version": result.version,
        "model": result.model,
        "model_digest": result.model_digest,
        "device": result.device,
        "note": result.note,
        "edited": result.edited,
        "header_corrected": result.stored_affine is not None,
        "voxel_size_mm": result.grid.spacing_mm[::-1].round(6).tolist(),
        "grid": {
            "shape": [int(size) for size in result.grid.shape],
            "affine": result.grid.affine.tolist(),
            "stored_affine": None if result.stored_affine is None else result.stored_affine.tolist(),
        },
    }


def write_report(result: Result, export_fields: Report, path: Path) -> None:
    """Write the report. `export_fields` describes the export's options and files."""
    report = {
        "software": SOFTWARE,
        "format_version": FORMAT_VERSION,
        "summary": format_summary(result),
        **get_provenance(result),
        "export_version": VERSION,
        "seconds": {stage: round(duration, 3) for stage, duration in result.seconds.items()},
        "teeth": get_tooth_measurements(result),
        "structures": get_structure_measurements(result),
        **export_fields,
    }
    report[CHECKSUM_FIELD] = compute_report_checksum(report)
    path.write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")


def read_report(path: Path) -> Report:
    """Return a report of any release, or an empty dictionary if `path` is missing or is not a ToothSeg report."""
    try:
        report = json.loads(path.read_bytes())
        if report["software"] != SOFTWARE or not isinstance(report.get("files", {}), dict):
            return {}
        if report["format_version"] > FORMAT_VERSION:
            raise ToothSegError(f"{path} is from a newer version of ToothSeg, so update it.")
    except (OSError, ValueError, LookupError, TypeError):
        return {}
    return report


def compute_report_checksum(report: Report) -> int:
    """Return the CRC-32 of every field except the checksum itself, independent of order and layout."""
    fields = {name: value for name, value in report.items() if name != CHECKSUM_FIELD}
    return zlib.crc32(json.dumps(fields, sort_keys=True).encode())


def get_tooth_measurements(result: Result) -> list[dict[str, Any]]:
    """Return the report's entry for each tooth and implant."""
    return [_measure_tooth(tooth, result) for tooth in result.teeth]


def get_structure_measurements(result: Result) -> list[dict[str, Any]]:
    """Return the report's entry for each structure that is not a tooth or an implant."""
    return [
        _measure_structure(structure)
        | {
            "key": structure.definition.key,
            "kind": structure.definition.kind.value,
            "layer": structure.definition.layer.value,
            "parent": structure.definition.parent,
        }
        for structure in result.structures
        if not isinstance(structure, Tooth)
    ]


def _measure_structure(structure: Structure) -> dict[str, Any]:
    return {
        "number": int(structure.number),
        "name": structure.name,
        "confidence": round(float(structure.confidence), 3),
        "volume_mm3": round(structure.volume_mm3, 1),
        # Adding zero turns -0.0 into 0.0.
        "centre_lps_mm": (structure.centre_mm.round(2) + 0.0).tolist(),
        "cut_by_scan_edge": bool(structure.cut),
    }


def _measure_tooth(tooth: Tooth, result: Result) -> dict[str, Any]:
    reason = get_review_reason(tooth, [*(member.number for member in result.teeth), *result.excluded_numbers])
    return _measure_structure(tooth) | {
        "length_mm": tooth.length_mm and round(tooth.length_mm, 1),
        "doubt": reason and reason.value,
        "doubt_code": reason and reason.code,
        "checked": bool(tooth.checked),
    }
