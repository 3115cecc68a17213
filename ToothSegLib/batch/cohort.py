"""Finding the cases of a batch, and naming their result directories."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath

from ..errors import ToothSegError
from ..io.containers import ARCHIVE_SUFFIXES, STREAM_ERRORS, SourceFile, is_system_file, open_archive
from ..io.dicom.frames import Frame, is_dicom, suppress_dicom_logging
from ..io.dicom.grouping import MIN_SLICE_COUNT, group_frames
from ..io.dicom.inventory import read_inventory
from ..io.result_files import REPORT_FILE
from ..io.scans import is_scan_file
from ..io.volume_files.nifti import find_pair_file
from ..io.volume_files.reader import (
    VOLUME_SUFFIX_PATTERN,
    is_pair_data_file,
    is_volume_file,
    list_data_files,
    remove_volume_suffix,
)

SUMMARY_FILE = "summary.csv"
STUDY_KEYWORDS = ("StudyInstanceUID", "StudyDate", "PatientID")

type StudyKey = tuple[str, ...]


@dataclass(frozen=True)
class Case:
    """One scan of a batch.

    Attributes:
        scan: The path to segment.
        files: The scan's files, or its directory.
        scan_name: `scan` relative to the batch's input directory, with forward slashes.
        result_name: `output_directory` relative to the batch's output directory, likewise.
    """

    scan: Path
    files: tuple[Path, ...]
    output_directory: Path
    scan_name: str
    result_name: str


@dataclass(frozen=True)
class _DirectoryListing:
    """The scans below a directory. `series` holds the (study, series UID) of each directory of DICOM slices."""

    files: tuple[Path, ...] = ()
    series: frozenset[tuple[StudyKey, str]] = frozenset()
    is_divisible: bool = False

    @property
    def scan_count(self) -> int:
        return len(self.files) + len({study for study, _ in self.series})


def list_cases(input_directory: Path, output_directory: Path) -> list[Case]:
    """List a case for each volume file, archive, loose DICOM volume and subdirectory of `input_directory`.

    A subdirectory with several volume files or DICOM studies, such as a patient's visits, is divided likewise.
    """
    input_directory = input_directory.resolve()
    output_directory = output_directory.resolve()
    if not input_directory.is_dir():
        raise ToothSegError(f"{input_directory} is not a directory.")
    is_nested = output_directory.is_relative_to(input_directory) and output_directory.parent != input_directory
    if is_nested or input_directory.is_relative_to(output_directory):
        raise ToothSegError("The results would mix with the scans, so choose an output directory beside the scans'.")
    if cases := _CaseFinder(input_directory, output_directory).list_cases(input_directory, PurePosixPath()):
        return cases
    raise ToothSegError(f"{input_directory} holds no scans.")


class _CaseFinder:
    def __init__(self, input_directory: Path, output_directory: Path) -> None:
        self._input_directory = input_directory
        self._output_directory = output_directory
        self._get_listing = cache(self._read_listing)

    def list_cases(self, directory: Path, result_parent: PurePosixPath) -> list[Case]:
        scans = self._list_scans(directory)
        cases = []
        for path, name in sorted(_assign_result_names(directory, scans).items()):
            result_name = result_parent / name
            listing = self._get_listing(path) if path.is_dir() else _DirectoryListing()
            if listing.is_divisible:
                nested_cases = self.list_cases(path, result_name)
                default_cases = [case for case in nested_cases if self._is_read_by_default(case, listing)]
                # A result that was made from the undivided directory keeps its case.
                if len(default_cases) != 1 or not (self._output_directory / result_name / REPORT_FILE).exists():
                    cases += nested_cases
                    continue
                cases += [case for case in nested_cases if case not in default_cases]
            # A directory is not searched for archives when it is read.
            is_archive_only = listing.scan_count == 1 and any(map(_is_archive, listing.files))
            scan = listing.files[0] if is_archive_only else path
            scan_name = scan.relative_to(self._input_directory).as_posix()
            cases.append(Case(scan, scans[path], self._output_directory / result_name, scan_name, str(result_name)))
        return cases

    def _is_read_by_default(self, case: Case, parent_listing: _DirectoryListing) -> bool:
        """Reading a directory selects DICOM before volume files, and never an archive."""
        if case.scan.is_dir():
            return bool(self._get_listing(case.scan).series) or not parent_listing.series
        return case.scan not in parent_listing.files or not (parent_listing.series or _is_archive(case.scan))

    def _list_scans(self, directory: Path) -> dict[Path, tuple[Path, ...]]:
        """Map each scan among the entries of `directory` to its files. Only the top level lists every entry."""
        entries = [path for path in _list_entries(directory) if path != self._output_directory]
        files = [path for path in entries if not path.is_dir()]
        directories = [path for path in entries if path.is_dir()]
        if directory == self._input_directory:
            volume_files = [path for path in files if _is_archive(path) or _is_volume_or_orphan(path)]
        else:
            volume_files = [path for path in self._get_listing(directory).files if path.parent == directory]
            directories = [
                path for path in directories if not _is_cyclic_link(path) and self._get_listing(path).scan_count
            ]
        scans: dict[Path, tuple[Path, ...]] = {path: (path,) for path in directories}
        scans |= {path: (path, *(Path(str(file)) for file in list_data_files(path))) for path in volume_files}
        loose_files = [path for path in files if path not in scans and _may_be_dicom(path)]
        frames = [frame for path in loose_files for frame in _read_frames(path)]
        volumes = [tuple(dict.fromkeys(Path(str(frame.path)) for frame in volume)) for volume in group_frames(frames)]
        scans |= {paths[0]: paths for paths in volumes}
        # Such a file is no scan, but the user expects a row for it.
        unused_files = set(loose_files).difference(*volumes)
        return scans | {path: (path,) for path in unused_files if path.suffix.lower() == ".dcm"}

    def _read_listing(self, directory: Path) -> _DirectoryListing:
        try:
            entries = _list_entries(directory)
        except PermissionError:
            return _DirectoryListing(series=_create_unreadable_series(directory))
        files = [path for path in entries if path.is_file()]
        subdirectories = [path for path in entries if path.is_dir() and not _is_cyclic_link(path)]
        children = list(map(self._get_listing, subdirectories))
        direct_series = _sample_series(files)
        series = direct_series.union(*(child.series for child in children))
        child_files = [path for child in children for path in child.files]
        if any(path.name.upper() == "DICOMDIR" for path in files) and series:
            return _DirectoryListing(series=frozenset([min(series)]))
        studies = {study for study, _ in series}
        if direct_series:
            direct_files = []
        elif len(studies) == 1 and not child_files:
            # Beside the DICOM directory of one study, a volume file is a converted copy.
            direct_files = [path for path in files if _read_archived_study(path) not in (None, *studies)]
        else:
            direct_files = [path for path in files if is_scan_file(path) or _has_archived_scan(path)]
        if len(studies) == 1 and direct_series:
            return _DirectoryListing(series=series)
        # A series that continues in a second directory must not be cut in two.
        has_divided_series = len(series) < len(direct_series) + sum(len(child.series) for child in children)
        listing = _DirectoryListing((*direct_files, *child_files), series)
        # Reading a directory does not follow links, so a linked scan needs a separate case.
        has_linked_scan = any(
            self._get_listing(path).is_divisible or (path.is_symlink() and self._get_listing(path).scan_count)
            for path in subdirectories
        )
        is_divisible = listing.scan_count > 1 or has_linked_scan
        return _DirectoryListing(listing.files, series, is_divisible and not has_divided_series)


def _list_entries(directory: Path) -> list[Path]:
    return [path for path in sorted(directory.iterdir()) if not is_system_file(path.name)]


def _create_unreadable_series(directory: Path) -> frozenset[tuple[StudyKey, str]]:
    """An unreadable visit counts as a separate study, so that its row reports the cause."""
    return frozenset([((str(directory),), "")])


def _is_cyclic_link(directory: Path) -> bool:
    return directory.is_symlink() and any(
        parent.resolve().is_relative_to(directory.resolve()) for parent in directory.parents
    )


@suppress_dicom_logging()
def _identify_series(file: SourceFile, file_count: int) -> tuple[StudyKey, str] | None:
    """Return the study and series UID of `file`, if it can be part of a scan with `file_count` files."""
    frames = [frame for frame in _read_frames(file) if not frame.is_localizer]
    if not frames or max(len(frames), file_count) < MIN_SLICE_COUNT or frames[0].pixel_mm is None:
        return None
    return tuple(str(frames[0].header.get(keyword)) for keyword in STUDY_KEYWORDS), frames[0].series_uid


def _read_archived_study(path: Path) -> StudyKey | None:
    """Return the study of the first DICOM slice in `path`, if that is a readable zip."""
    if path.suffix.lower() == ".zip":
        with suppress(ToothSegError, OSError), open_archive(path) as members:
            return next((series[0] for member in members if (series := _identify_series(member, len(members)))), None)
    return None


def _sample_series(files: Sequence[Path]) -> frozenset[tuple[StudyKey, str]]:
    """Identify a directory's DICOM series from one header, since a cohort may have millions."""
    for path in filter(_may_be_dicom, files):
        if series := _identify_series(path, len(files)):
            return frozenset([series])
    dcm_files = [path for path in files if path.suffix.lower() == ".dcm"]
    if len(dcm_files) >= MIN_SLICE_COUNT and not any(map(_is_readable_dicom, dcm_files)):
        return _create_unreadable_series(files[0].parent)
    return frozenset()


def _is_archive(path: Path) -> bool:
    return path.name.lower().endswith(ARCHIVE_SUFFIXES)


def _has_archived_scan(path: Path) -> bool:
    """An archive that cannot be inspected counts, so that its row reports the cause."""
    if not _is_archive(path):
        return False
    with suppress(ToothSegError, OSError, *STREAM_ERRORS), open_archive(path) as members:
        return any(is_dicom(member) or is_scan_file(member) for member in members)
    return True


def _is_volume_or_orphan(path: Path) -> bool:
    if not path.is_file():
        return bool(VOLUME_SUFFIX_PATTERN.search(path.name))
    is_orphan = is_pair_data_file(path) and find_pair_file(path, "hdr") is None and not _is_readable_dicom(path)
    return is_orphan or is_volume_file(path)


def _is_readable_dicom(path: Path) -> bool:
    try:
        return path.is_file() and is_dicom(path)
    except OSError:
        return False


def _may_be_dicom(path: Path) -> bool:
    return path.suffix.lower() == ".dcm" or _is_readable_dicom(path)


def _read_frames(file: SourceFile) -> list[Frame]:
    try:
        return read_inventory([file], finds_dicomdir=False).frames
    except ToothSegError:
        return []


def _assign_result_names(directory: Path, scans: Iterable[Path]) -> dict[Path, str]:
    """Name each result after its scan's stem or, if that is ambiguous, after its full name."""
    stems = {path: _get_stem(path) for path in scans}
    # A scan with a standard suffix keeps its result directory when a misnamed one has the same stem.
    misnamed = {path for path in stems if _is_misnamed(path)}
    all_counts = Counter([SUMMARY_FILE, *(stem.casefold() for stem in stems.values())])
    standard_counts = all_counts - Counter(stems[path].casefold() for path in misnamed)
    names = {
        path: stem
        if (all_counts if path in misnamed else standard_counts)[stem.casefold()] == 1
        else f"{path.name}_teeth"
        for path, stem in stems.items()
    }
    if len({name.casefold() for name in names.values()}) < len(names):
        raise ToothSegError(f"Some scans in {directory} have names that differ only in case, so rename them.")
    return names


def _is_misnamed(path: Path) -> bool:
    return path.is_file() and not VOLUME_SUFFIX_PATTERN.search(path.name) and _is_volume_or_orphan(path)


def _get_stem(path: Path) -> str:
    if path.is_dir():
        return path.name
    if path.suffix.lower() in (".zip", ".dcm"):
        return path.stem
    return remove_volume_suffix(path.name) if is_volume_file(path) else path.name
