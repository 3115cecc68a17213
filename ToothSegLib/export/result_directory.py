"""Deciding what an export may replace in its output directory."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from ..anatomy.labels import Layer
from ..errors import OverwriteError, ToothSegError
from ..io.result_files import ResultFiles
from ..io.staging import create_overwrite_error
from ..io.transaction import lock_for_reading
from ..results.result import Result
from .formats import FORMATS

# Glob patterns for the file stem of any tooth or implant, and for any offset.
TOOTH_KEY_PATTERNS = ("[1-9][1-9]", "2[0-3][0-9]")
OFFSET_PATTERNS = ("", "+*mm")


@dataclass(frozen=True)
class PreservedEdits:
    """The edited label files whose edits an export in place includes.

    Attributes:
        current_names: Files that agree with the new result. They stay unchanged, as part of it.
        outdated_names: Files that lack edits made in another. They are kept under another name.
        includes_all: Whether the new result equals the stored one with all of its edits.
    """

    current_names: tuple[str, ...] = ()
    outdated_names: tuple[str, ...] = ()
    includes_all: bool = False


class ResultDirectory(ResultFiles):
    """The destination of an export: a directory and a case code."""

    def list_files(self) -> list[str]:
        """Return the result's existing files, with the report first, ignoring any name that no format has."""
        patterns = [self.report_name, self.masks_name]
        patterns += [item.file.format(case=self.prefix, key="*", offset="*", layer="*") for item in FORMATS.values()]
        return [name for name in super().list_files() if any(fnmatchcase(name, pattern) for pattern in patterns)]

    def list_result_files(self) -> list[Path]:
        """Return the files of the earlier result, with the report first."""
        with lock_for_reading(self.path):
            return [self.path / name for name in self.list_files()]

    def validate_replacement(self, formats: Sequence[str], scan: Path | None = None, overwrite: bool = False) -> None:
        """Raise before the work if exporting a new result would be refused. The scan is never replaced."""
        with lock_for_reading(self.path):
            names = (*self.list_files(), *self.list_foreign_files(formats))
            if scan and scan.exists() and any(scan.samefile(self.path / name) for name in names):
                raise ToothSegError(f"The result would overwrite the scan {scan}, so choose another output directory.")
            if not overwrite:
                self.validate_no_loss(self.list_edited_files(), self.list_foreign_files(formats), self.is_corrected())

    def validate_no_loss(self, edited_names: Sequence[str], foreign_names: Sequence[str], is_corrected: bool) -> None:
        """Raise OverwriteError if there are such files, or if the result to replace has a user's corrections."""
        if edited_names or foreign_names:
            paths = [self.path / name for name in (*edited_names, *foreign_names)]
            raise create_overwrite_error(paths, "was edited" if edited_names else "is not from ToothSeg")
        if is_corrected:
            paths = [self.path / name for name in self.list_files()]
            raise OverwriteError(f"The result in {self.path} has corrections that would be lost", tuple(paths))

    def validate_selection(self, result: Result, source: ResultFiles | None) -> None:
        """Raise OverwriteError if `result` is a selection that would replace the result it was selected from."""
        report = self.read_report()
        if not (
            source and report and source.case_code == self.case_code and source.path.resolve() == self.path.resolve()
        ):
            return
        stored_numbers = {entry["number"] for entry in (*report["teeth"], *report.get("structures", ()))}
        if lost_count := len(stored_numbers.intersection(result.excluded_numbers)):
            raise OverwriteError(
                f"The selection would replace its source in {self.path}, losing {lost_count} other structures",
                tuple(self.path / name for name in self.list_files()),
            )

    def list_foreign_files(self, formats: Iterable[str], new_names: Iterable[str] = ()) -> list[str]:
        """Return the files outside the result that have one of `new_names` or are named like its teeth's."""
        candidates = {self.report_name, self.masks_name, *new_names, *self.list_matching_files(formats)}
        return sorted(name for name in candidates.difference(self.list_files()) if (self.path / name).is_file())

    def list_matching_files(self, formats: Iterable[str]) -> list[str]:
        """Return the existing files that are named as these formats name the files of teeth."""
        patterns = {
            FORMATS[name].file.format(case=self.prefix, key=key, offset=offset, layer=Layer.TEETH.value)
            for name in formats
            for key in TOOTH_KEY_PATTERNS
            for offset in OFFSET_PATTERNS
        }
        return [path.relative_to(self.path).as_posix() for pattern in patterns for path in self.path.glob(pattern)]

    def find_preserved_edits(self, result: Result, names: Iterable[str]) -> PreservedEdits:
        """Compare `result` with the label files among `names`, and with the stored result."""
        label_names = [name for name in names if name in self.label_layers]
        if not label_names and not self.is_corrected():
            return PreservedEdits()
        from ..io.label_edits import find_edits, has_same_structures
        from ..io.label_files import read_structures
        from ..io.result_reader import read_stored_result

        includes_all = False
        # A file that cannot be read remains a conflict.
        with suppress(ToothSegError):
            includes_all = bool(self.read_report()) and has_same_structures(result, read_stored_result(self))
        if includes_all and len(label_names) == 1 and label_names[0] in self.list_modified_files():
            return PreservedEdits(tuple(label_names), (), includes_all)
        current_names = []
        for name in label_names:
            with suppress(ToothSegError):
                stored = read_structures(self.path / name, self.label_layers[name]).structures
                is_source = has_same_structures(result, replace(result, structures=stored))
                if is_source or not find_edits(result, stored, self.label_layers[name]):
                    current_names.append(name)
        outdated_names = [name for name in label_names if includes_all and name not in current_names]
        return PreservedEdits(tuple(current_names), tuple(outdated_names), includes_all)
