"""Writing a result's files. The command line, the API and the panel all use `export_result`."""

import logging
import shutil
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from ..anatomy.labels import LABEL_TABLE
from ..errors import ToothSegError, translate_memory_errors
from ..io.mask_archive import write_masks
from ..io.report import write_report
from ..io.result_files import ResultFiles, format_offset_suffix
from ..io.staging import compute_checksum, stage_backups
from ..io.transaction import Transaction, open_transaction
from ..results.result import Result
from .context import ExportContext
from .formats import FORMATS, Format
from .result_directory import PreservedEdits, ResultDirectory

WRITING_STAGE = "Writing files"
# Compression and meshing overlap well.
WRITER_THREAD_COUNT = 2

logger = logging.getLogger(__name__)


@translate_memory_errors()
def export_result(
    context: ExportContext,
    directory: ResultDirectory,
    formats: Sequence[str],
    *,
    overwrite: bool = False,
    back_up: bool = False,
    fingerprint: Sequence[str] | None = None,
) -> None:
    """Write the formats, the masks and the report, replacing any earlier result completely or not at all.

    If the result was loaded from `directory`, its edited label files are kept.

    Args:
        context: The result to write.
        directory: The destination.
        formats: Keys of `FORMATS`.
        overwrite: Replace files even if a user edited or created them.
        back_up: Keep such files under other names, unless they are label files.
        fingerprint: The hashes by which a batch recognises the result's inputs.

    Raises:
        OverwriteError: Such files exist, and neither `overwrite` nor `back_up` is set.
    """
    result = context.result
    for number, use_count in Counter(structure.number for structure in result.structures).items():
        if use_count > 1:
            description = "teeth have the FDI number" if result[number] in result.teeth else "structures have the label"
            raise ToothSegError(f"{use_count} {description} {number}, so renumber them before exporting.")
    with open_transaction(directory.path) as transaction:
        start_time = time.perf_counter()
        _write_formats(context, transaction.path, directory, [FORMATS[name] for name in formats])
        checksums = {name: compute_checksum(transaction.path / name) for name in transaction.list_staged_files()}
        kept_checksums, old_names = _resolve_conflicts(context, directory, transaction, formats, overwrite, back_up)
        checksums |= kept_checksums
        export_fields = {
            "formats": list(formats),
            "stl_offset_mm": float(context.offset_mm),
            "files": dict(sorted(checksums.items())),
            "edited_files": list(kept_checksums),
            "fingerprint": fingerprint,
        }
        seconds = dict(result.seconds)
        seconds.setdefault(WRITING_STAGE, time.perf_counter() - start_time)
        new_names = transaction.list_staged_files()
        write_report(replace(result, seconds=seconds), export_fields, transaction.path / directory.report_name)
        # The report leaves first and arrives last, so a result that has one is complete.
        transaction.commit_files([*new_names, directory.report_name], old_names)
    logger.info("Wrote %d files, replacing %d", len(new_names) + 1, len(old_names))


def _resolve_conflicts(
    context: ExportContext,
    directory: ResultDirectory,
    transaction: Transaction,
    formats: Sequence[str],
    overwrite: bool,
    back_up: bool,
) -> tuple[dict[str, int], list[str]]:
    """Return the checksums of the edited files that stay, and the names of the files to remove.

    This runs after the slow work, so that it also finds edits that were made during the run.
    """
    staged_names = transaction.list_staged_files()
    preserved = PreservedEdits()
    label_checksums = {}
    if context.source:
        candidates = [*directory.list_edited_files(), *directory.list_foreign_files(formats, staged_names)]
        # They are taken before the comparison, so that a later edit still counts as a modification.
        label_checksums = {name: compute_checksum(directory.path / name) for name in candidates}
        preserved = directory.find_preserved_edits(context.result, candidates)
    backup_names = list(preserved.outdated_names)
    foreign_names = directory.list_foreign_files(formats, staged_names)
    edited_names = directory.list_edited_files()
    if back_up:
        # An edit to the labels that the result lacks would leave its measurements wrong, so it remains a conflict.
        backup_names += [name for name in (*edited_names, *foreign_names) if name not in directory.label_layers]
    safe_names = {*preserved.current_names, *backup_names}
    if not overwrite:
        directory.validate_selection(context.result, context.source)
        is_unchanged = preserved.includes_all or directory.has_masks(transaction.path / directory.masks_name)
        directory.validate_no_loss(
            [name for name in edited_names if name not in safe_names],
            [name for name in foreign_names if name not in safe_names],
            directory.is_corrected() and not is_unchanged,
        )
    for name in preserved.current_names:
        (transaction.path / name).unlink(missing_ok=True)
    stage_backups(transaction, backup_names)
    old_names = [name for name in (*directory.list_files(), *foreign_names) if name not in preserved.current_names]
    return {name: label_checksums[name] for name in preserved.current_names}, old_names


def _write_formats(context: ExportContext, root: Path, directory: ResultDirectory, formats: Sequence[Format]) -> None:
    masks_path = root / directory.masks_name
    with ThreadPoolExecutor(WRITER_THREAD_COUNT) as pool:
        futures = [pool.submit(write_masks, context.result, masks_path)]
        for file_format in formats:
            if file_format.uses_scan and context.scan is None and context.source:
                futures[0].result()
                if _copy_from_source(context, file_format, masks_path, directory.prefix):
                    continue
            futures.append(pool.submit(_write_format, context, file_format, root, directory.prefix))
        for future in futures:
            future.result()


def _copy_from_source(context: ExportContext, file_format: Format, masks_path: Path, prefix: str) -> bool:
    """Reuse a file that was made with the scan, if neither it nor the structures have changed since."""
    source = context.source
    if source is None or not (source.has_masks(masks_path) or _is_unchanged_without_masks(context.result, source)):
        return False
    name = file_format.file.format(case=source.prefix)
    if name not in source.list_files() or name in source.list_modified_files():
        return False
    shutil.copyfile(source.path / name, masks_path.with_name(file_format.file.format(case=prefix)))
    return True


def _is_unchanged_without_masks(result: Result, source: ResultFiles) -> bool:
    """A result of format 1 has no masks to compare."""
    if source.masks_name in source.list_files() or source.label_layers.keys() & set(source.list_edited_files()):
        return False
    stored_numbers = [entry["number"] for entry in source.read_report().get("teeth", ())]
    return result.edited == source.is_corrected() and stored_numbers == [item.number for item in result.structures]


def _write_format(context: ExportContext, file_format: Format, root: Path, prefix: str) -> None:
    module_name, function_name = file_format.writer.split(".")
    write_file = getattr(import_module(f".{module_name}", __package__), function_name)
    fields = {"case": prefix, "offset": format_offset_suffix(context.offset_mm)}
    if "{key}" in file_format.file:
        for number, mesh in context.meshes.items():
            path = root / file_format.file.format(key=LABEL_TABLE[number].key, **fields)
            path.parent.mkdir(exist_ok=True)
            write_file(mesh, path)
    elif "{layer}" in file_format.file:
        for layer in context.layers:
            write_file(context, layer, root / file_format.file.format(layer=layer.value, **fields))
    else:
        write_file(context, root / file_format.file.format(**fields))
