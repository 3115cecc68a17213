"""A report in one self-contained HTML file."""

import base64
import io
from collections.abc import Container, Iterable, Mapping
from html import escape
from pathlib import Path
from string import Template
from typing import Any

from PIL import Image

from ..anatomy.fdi import ARCHES, PERMANENT, PRIMARY, UPPER_ARCH
from ..anatomy.labels import LABEL_TABLE
from ..anatomy.notation import Notation
from ..core.volume import Volume
from ..io.report import format_summary, get_structure_measurements, get_tooth_measurements
from ..resources import RESOURCES
from ..results.result import Result
from ..results.structure import Tooth
from ..visualization.panorama import draw_panorama
from ..visualization.slices import CORONAL, SAGITTAL, draw_slice
from .context import ExportContext
from .overview import draw_result

CLOSE_UP_SIZE = (280, 320)
JPEG_QUALITY = 90
DIGEST_PREFIX_LENGTH = 12


def write_html_report(context: ExportContext, path: Path) -> None:
    """Write the page. Without the scan it has no slices or panoramic view."""
    result = context.result
    measurements = get_tooth_measurements(result)
    teeth = {tooth.number: tooth for tooth in result.teeth}
    reasons = {row["number"]: row["doubt"] for row in measurements if row["doubt"]}
    figure_elements = [_format_flagged_tooth(context.scan, teeth[number], reason) for number, reason in reasons.items()]
    arches = [arch for arch in ARCHES if arch[0] in PERMANENT or not teeth.keys().isdisjoint(PRIMARY)]
    page = Template((RESOURCES / "Report" / "report.html").read_text(encoding="utf-8")).substitute(
        summary=escape(format_summary(result)),
        provenance=escape(_format_provenance(result)),
        chart="".join(_format_arch(arch, result, reasons) for arch in arches),
        flagged_teeth="".join(figure_elements) or "<p>No tooth is flagged.</p>",
        panorama=_format_panorama(context),
        overview=_format_image(draw_result(context), "Overview of the teeth"),
        tooth_rows="".join(map(_format_tooth_row, measurements)),
        structures=_format_structures(result),
    )
    path.write_text(page, encoding="utf-8", errors="replace")


def _format_provenance(result: Result) -> str:
    digest = f" ({result.model_digest[:DIGEST_PREFIX_LENGTH]})" if result.model_digest else ""
    voxel_size = " x ".join(f"{size:.3g}" for size in result.grid.spacing_mm[::-1])
    sentences = (
        f"Model: {result.model}{digest}. Version: {result.version or 'unknown'}. Voxel size: {voxel_size} mm.",
        "A user has corrected this result." if result.edited else None,
    )
    return " ".join(filter(None, sentences))


def _format_panorama(context: ExportContext) -> str:
    if not context.result.teeth:
        return "<p>There is no arch.</p>"
    if context.scan is None:
        return "<p>This report was made without the scan.</p>"
    return _format_image(draw_panorama(context.scan, context.result.teeth), "Panoramic view")


def _format_arch(arch: tuple[int, ...], result: Result, flagged: Container[int]) -> str:
    margin = '<td class="empty"></td>' * ((len(UPPER_ARCH) - len(arch)) // 2)
    return f"<tr>{margin}{''.join(_format_chart_cell(number, result, flagged) for number in arch)}{margin}</tr>"


def _format_chart_cell(number: int, result: Result, flagged: Container[int]) -> str:
    definition = LABEL_TABLE[number]
    # A selection must not show the patient's other teeth as missing.
    if number not in result and result.excluded_numbers:
        return '<td class="empty"></td>'
    if number not in result:
        return f'<td class="missing" title="{definition.name}: not found">{number}</td>'
    link = f'<a href="#doubt{number}">{number}?</a>' if number in flagged else str(number)
    return f'<td title="{definition.name}" style="border-bottom-color: rgb{definition.colour}">{link}</td>'


def _format_flagged_tooth(scan: Volume | None, tooth: Tooth, reason: str) -> str:
    images = "".join(
        _format_image(
            draw_slice(scan, [tooth], tooth.centre_mm, axes, CLOSE_UP_SIZE), f"A slice through {tooth.number}"
        )
        for axes in (CORONAL, SAGITTAL)
        if scan is not None
    )
    caption = f"<b>{Notation.FDI.format_title(tooth.number)}.</b> {escape(reason)}"
    return f'<figure id="doubt{tooth.number}">{images}<figcaption>{caption}</figcaption></figure>'


def _format_tooth_row(row: Mapping[str, Any]) -> str:
    return _format_row((row["number"], row["name"], _format_volume(row), row["length_mm"] or "cut", row["doubt"] or ""))


def _format_structures(result: Result) -> str:
    if not (measurements := get_structure_measurements(result)):
        return ""
    rows = "".join(_format_row((row["name"], _format_volume(row))) for row in measurements)
    return f'<h2>Other structures</h2><table class="teeth"><tr><th>Name</th><th>Volume, mm³</th></tr>{rows}</table>'


def _format_volume(row: Mapping[str, Any]) -> str:
    return f"{row['volume_mm3']:.0f}{' (cut)' if row['cut_by_scan_edge'] else ''}"


def _format_row(cells: Iterable[object]) -> str:
    return f"<tr>{''.join(f'<td>{escape(str(cell))}</td>' for cell in cells)}</tr>"


def _format_image(image: Image.Image, description: str) -> str:
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=JPEG_QUALITY, subsampling=0)
    return f'<img alt="{description}" src="data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}">'
