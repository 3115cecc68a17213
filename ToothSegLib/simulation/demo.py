"""One complete, healthy dentition, for the demo, the tests and the manual's images."""

from dataclasses import replace

import numpy as np
import torch

from ..core.volume import Volume, create_affine
from ..imaging.field import Field
from ..imaging.filters import blur_volume, generate_noise
from .patient_parameters import PatientParameters
from .procedural_phantom import generate_procedural_phantom
from .rasterise import rasterise_phantom
from .simulator import create_scan_grid, quantise_scan

SEED = 1003
VOXEL_MM = 0.4
BITE_OPENING_MM = 1.5
CREST_DEPTH_MM = 1.5
BLUR_SIGMA_MM = 0.22
NOISE_STD = 0.05
NOISE_GRAIN_VOXELS = 1.5


def simulate_demo_scan() -> tuple[Volume, Volume]:
    """Return a 16-bit scan with all 32 teeth, and its exact labels."""
    rng = np.random.default_rng(SEED)
    phantom = generate_procedural_phantom(rng)
    phantom = replace(phantom, lower=phantom.lower.apply_transform(create_affine(np.eye(3), (0, 0, -BITE_OPENING_MM))))
    patient = replace(PatientParameters.from_traits(rng, frozenset()), crest_depth_mm=CREST_DEPTH_MM, root_scale=1)
    clean = rasterise_phantom(rng, phantom, patient, None, create_scan_grid(phantom, VOXEL_MM, Field.JAWS))
    image = blur_volume(torch.from_numpy(clean.image.voxels).float(), BLUR_SIGMA_MM / VOXEL_MM)
    return quantise_scan(image + NOISE_STD * generate_noise(rng, tuple(image.shape), NOISE_GRAIN_VOXELS), clean)
