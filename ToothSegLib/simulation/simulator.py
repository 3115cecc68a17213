"""From a seed to a labelled scan."""

import logging
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

import numpy as np
import torch

from ..core.volume import Grid, LabelledScan, Volume
from ..errors import ToothSegError
from ..imaging.degrade import degrade_image
from ..imaging.field import Field
from .label_map_phantom import extract_phantom, extract_skull
from .negative_scan import generate_negative_scan
from .patient_parameters import PatientParameters
from .phantom import DentalPhantom
from .procedural_phantom import generate_procedural_phantom
from .rasterise import rasterise_phantom
from .traits import Trait, sample_traits
from .variation import vary_phantom

logger = logging.getLogger(__name__)

PROCEDURAL_PATIENT_COUNT = 4
SKULL_NAME = "skull"
# The intensity of dentine in a 16-bit scan.
DENTINE_STORED_INTENSITY = 1500
# Second seed values, which make these random streams independent of the scan's.
DEGRADATION_STREAM = 1
PHANTOM_STREAM = 2

HEAD_BOUNDS_MM = ((-90, -60, -85), (90, 130, 125))
# Margins beyond the teeth's minimum and maximum LPS coordinates.
FIELD_MARGINS_MM = {Field.TEETH: ((8, 7, 4), (8, 8, 4)), Field.JAWS: ((20, 16, 15), (20, 32, 17))}


class Simulator:
    """Simulates scans of the patients in `anatomy` and of `PROCEDURAL_PATIENT_COUNT` procedural patients.

    Args:
        anatomy: FDI label maps by patient name, and optionally a skull's label map under `SKULL_NAME`.
        patient_names: If given, the names of the only patients to simulate.
        required_traits: Traits that every scan has.
        excluded_traits: Traits that no scan has, unless they are in `required_traits`. The remaining traits are random.

    Raises:
        ToothSegError: If `only` names a patient who is not in `anatomy`.
    """

    def __init__(
        self,
        anatomy: Mapping[str, Volume],
        patient_names: Sequence[str] | None = None,
        required_traits: Collection[Trait] = (),
        excluded_traits: Collection[Trait] = (),
    ) -> None:
        names = sorted(set(anatomy) - {SKULL_NAME})
        if unknown := set(patient_names or ()) - set(names):
            raise ToothSegError(f"There is no patient '{min(unknown)}'; the choices are: {', '.join(names) or 'none'}.")
        self.required_traits = required_traits
        self.excluded_traits = excluded_traits
        self._anatomy = anatomy
        self._patients: Sequence[str | int] = patient_names or [*names, *range(PROCEDURAL_PATIENT_COUNT)]
        self._phantoms: dict[int, DentalPhantom] = {}

    def simulate_clean_scan(self, seed: int, voxel_mm: float, field: Field) -> LabelledScan:
        """Simulate a normalised scan without blur or noise, which training adds to each patch."""
        rng = np.random.default_rng(seed)
        patient_index = seed % len(self._patients)
        donor_index = int(rng.integers(len(self._patients)))
        traits = sample_traits(rng, self.required_traits, self.excluded_traits)
        logger.debug("Simulating seed %d with traits %s", seed, sorted(trait.value for trait in traits))
        phantom = vary_phantom(rng, self._get_phantom(patient_index), self._get_phantom(donor_index), traits)
        grid = create_scan_grid(phantom, voxel_mm, field)
        if Trait.NO_DENTAL_REGION in traits:
            return generate_negative_scan(rng, grid)
        return rasterise_phantom(rng, phantom, PatientParameters.from_traits(rng, traits), self._skull, grid)

    def simulate_scan(self, seed: int, voxel_mm: float, field: Field = Field.JAWS) -> tuple[Volume, Volume]:
        """Simulate a degraded 16-bit scan, and return it with its exact labels."""
        clean = self.simulate_clean_scan(seed, voxel_mm, field)
        rng = np.random.default_rng([seed, DEGRADATION_STREAM])
        return quantise_scan(degrade_image(rng, torch.from_numpy(clean.image.voxels).float(), voxel_mm), clean)

    def _get_phantom(self, index: int) -> DentalPhantom:
        if index not in self._phantoms:
            patient = self._patients[index]
            rng = np.random.default_rng([index, PHANTOM_STREAM])
            self._phantoms[index] = (
                extract_phantom(rng, self._anatomy[patient])
                if isinstance(patient, str)
                else generate_procedural_phantom(rng)
            )
        return self._phantoms[index]

    @cached_property
    def _skull(self) -> Volume | None:
        return extract_skull(self._anatomy[SKULL_NAME]) if SKULL_NAME in self._anatomy else None


def quantise_scan(image: torch.Tensor, clean: LabelledScan) -> tuple[Volume, Volume]:
    """Convert a normalised `image` on the grid of `clean` to 16 bits, and return it with the labels of `clean`."""
    affine = clean.image.affine
    return Volume((image * DENTINE_STORED_INTENSITY).short().numpy(), affine), Volume(clean.labels, affine)


def create_scan_grid(phantom: DentalPhantom, voxel_mm: float, field: Field) -> Grid:
    """Create the isotropic, axis-aligned grid that covers `field` of `phantom`."""
    if field is Field.HEAD:
        return Grid.from_points(HEAD_BOUNDS_MM, voxel_mm)
    endpoints = np.concatenate([tooth.endpoints_mm for tooth in phantom.teeth])
    min_margin, max_margin = FIELD_MARGINS_MM[field]
    return Grid.from_points([endpoints.min(0) - min_margin, endpoints.max(0) + max_margin], voxel_mm)
