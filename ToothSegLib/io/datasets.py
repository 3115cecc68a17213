"""Datasets of labelled scans. `docs/your-own-scans.md` describes their layouts."""

import csv
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..anatomy.label_schemes import convert_layers
from ..anatomy.label_validation import validate_label_layout
from ..anatomy.labels import Layer
from ..core.volume import Grid, Volume
from ..errors import ToothSegError
from ..geometry.rasterise import create_label_map
from .legacy_labels import migrate_pontics
from .scans import read_image, read_scan
from .slicer_segments import read_segmentation
from .volume_files.reader import is_volume_file, remove_volume_suffix

LAYOUTS = (("images", "labels"), ("imagesTr", "labelsTr"))
PATIENTS_FILE = "patients.csv"
DICOM_SUFFIXES = (".dcm", ".zip")
VALIDATION_FRACTION = 0.2
GRID_TOLERANCE_VOXELS = 0.1


@dataclass(frozen=True)
class LabelledCase:
    """A scan with its labels. `flips` names the axes (of "xyz") that their headers have reversed."""

    name: str
    patient: str
    image_path: Path
    labels_path: Path
    scheme: str
    flips: Sequence[str]

    def read_volumes(self) -> tuple[Volume, Volume]:
        """Read the scan, and its FDI labels on the same grid."""
        image, layers = self.read_layers()
        return image, layers[Layer.TEETH]

    def read_layers(self) -> tuple[Volume, dict[Layer, Volume]]:
        """Read the scan, and on its grid a label map for the teeth and for every further layer that is labelled."""
        flip = np.diag([*(-1 if axis in self.flips else 1 for axis in "xyz"), 1])
        try:
            image = read_scan(self.image_path)
            layers = {layer: labels.apply_transform(flip) for layer, labels in self._read_label_maps(image).items()}
            validate_label_layout(layers[Layer.TEETH])
        except ToothSegError as error:
            raise ToothSegError(f"{self.image_path} with {self.labels_path.name}: {str(error).rstrip('.')}.") from error
        return image.apply_transform(flip), layers

    def _read_label_maps(self, image: Volume) -> dict[Layer, Volume]:
        if self.labels_path.name.lower().endswith(".seg.nrrd"):
            return _rasterise_segments(self.labels_path, image.grid)
        labels = read_image(self.labels_path)
        corner_errors = image.grid.map_lps_to_index(labels.grid.corners_mm) - image.grid.map_lps_to_index(
            image.grid.corners_mm
        )
        if labels.voxels.shape != image.voxels.shape or np.abs(corner_errors).max() > GRID_TOLERANCE_VOXELS:
            raise ToothSegError("the labels are not on the image's grid")
        layers = convert_layers(Volume(labels.voxels, image.affine), self.scheme)
        return layers | {Layer.TEETH: migrate_pontics(self.name, layers[Layer.TEETH])}


def find_cases(directory: Path, scheme: str = "fdi", flips: Sequence[str] = ()) -> list[LabelledCase]:
    """Pair the scans of a dataset with their label files, which use the label values of `scheme`."""
    layout = next((pair for pair in LAYOUTS if all((directory / name).is_dir() for name in pair)), None)
    if layout is None:
        raise ToothSegError(f"{directory} must hold the directories images and labels, or imagesTr and labelsTr.")
    # nnU-Net ends an image's name with its channel, and the panel ends a label map's with "_labels".
    images = _index_by_case_name(directory / layout[0], "_0000" if layout[0] == "imagesTr" else "")
    # A directory among the labels, such as the panel's meshes, is no label map.
    labels = {
        name: path for name, path in _index_by_case_name(directory / layout[1], "_labels").items() if path.is_file()
    }
    if unpaired_names := sorted(images.keys() ^ labels.keys()):
        lines = (
            f"{(images | labels)[name]} has no partner in {directory / layout[name in images]}."
            for name in unpaired_names
        )
        raise ToothSegError("\n".join(lines))
    if not images:
        raise ToothSegError(f"{directory / layout[0]} holds no scans.")
    patients = _read_patients(directory / PATIENTS_FILE, images) if (directory / PATIENTS_FILE).exists() else {}
    return [LabelledCase(name, patients.get(name, name), images[name], labels[name], scheme, flips) for name in images]


def find_scans(directory: Path) -> list[Path]:
    """List the scans in `directory`, or in its image subdirectory if it is a dataset."""
    image_directory = next((directory / images for images, _ in LAYOUTS if (directory / images).is_dir()), directory)
    if paths := list(_index_by_case_name(image_directory, "").values()):
        return paths
    raise ToothSegError(f"{image_directory} holds no scans.")


def split_by_patient(cases: Sequence[LabelledCase]) -> tuple[list[LabelledCase], list[LabelledCase]]:
    """Split into training and validation cases. The same patients always give the same split."""
    patients = sorted({case.patient for case in cases}, key=lambda name: hashlib.sha256(name.encode()).digest())
    if len(patients) < 2:
        raise ToothSegError("At least two patients are needed, so that one can be kept for validation.")
    validation_patients = patients[: max(1, round(VALIDATION_FRACTION * len(patients)))]
    validation_cases = [case for case in cases if case.patient in validation_patients]
    return [case for case in cases if case not in validation_cases], validation_cases


def _rasterise_segments(path: Path, grid: Grid) -> dict[Layer, Volume]:
    structures = read_segmentation(path).structures
    layers = {}
    for layer in Layer:
        if members := [structure for structure in structures if structure.definition.layer is layer]:
            layers[layer] = create_label_map(members, grid)
            if not all(layers[layer].voxels[grid.get_bounding_box(member.points_mm)].any() for member in members):
                raise ToothSegError("some segments lie outside the image")
    if Layer.TEETH not in layers:
        raise ToothSegError("its segmentation has no ToothSeg teeth")
    return layers


def _index_by_case_name(directory: Path, suffix: str) -> dict[str, Path]:
    paths: dict[str, Path] = {}
    for path in sorted(directory.glob("[!.]*")):
        if path.suffix.lower() in DICOM_SUFFIXES:
            stem = path.stem
        elif path.is_dir() or is_volume_file(path):
            stem = path.name if path.is_dir() else remove_volume_suffix(path.name)
        else:
            continue
        name = stem.removesuffix(suffix)
        if paths.setdefault(name, path) != path:
            raise ToothSegError(f"{path} and {paths[name].name} are both the case {name}.")
    return paths


def _read_patients(path: Path, names: Iterable[str]) -> dict[str, str]:
    try:
        header, *lines = path.read_text(encoding="utf-8-sig").strip().splitlines()
        separator = csv.Sniffer().sniff(header, ",;\t").delimiter
        columns = [name.strip().lower() for name in next(csv.reader([header], delimiter=separator))]
        rows = csv.DictReader(lines, columns, restval="", delimiter=separator)
        patients = {row["case"].strip(): row["patient"].strip() for row in rows}
    except (KeyError, ValueError, csv.Error) as error:
        raise ToothSegError(f"{path} must be UTF-8, with the columns case and patient.") from error
    for name in names:
        if not patients.get(name):
            raise ToothSegError(f"{path} gives no patient for the case {name}.")
    return patients
