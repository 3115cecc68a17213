"""The refiner's training samples, whose prompts imitate clicks and the locator's errors."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from ...anatomy.fdi import IMPLANT_LABELS, LABELS, NUMBERED, PONTIC_LABELS, is_child_dentition, is_molar, is_upper
from ...core.volume import Array, LabelledScan, create_affine
from ...imaging.filters import blur_volume, generate_noise
from ...imaging.intensity import compress_intensity
from ...imaging.patches import Patch
from ...imaging.resample import create_coordinate_grid
from ...inference.engines.cascade.config import CLICK_PROMPT, CLICK_RADIUS_MM, NEIGHBOUR_PROMPT, TARGET_PROMPT
from ...results.masks import MAX_OCCUPANCY
from ..samples import sample_random_point

PATCH_SHAPE = (64, 48, 40)
# The refiner's normalisation comes from the teeth, so its error is small. Large pulps darken a child's teeth.
ADULT_GAIN_RANGE = (0.78, 1.38)
CHILD_GAIN_RANGE = (0.85, 1.8)
# Molars have more failure modes, and unnumbered objects are rare.
MOLAR_SAMPLING_WEIGHT = 1.6
UNNUMBERED_SAMPLING_WEIGHT = 3
# A tooth's centroid is near its crown, so an unshifted patch would seldom include the bone beyond the apex.
APICAL_SHIFT_MM = 2
CENTRE_SIGMA_MM = (1, 1, 3)

CLICK_PROBABILITY = 0.07
CLICK_SEARCH_RADIUS_MM = 9
CLICK_MIN_OCCUPANCY = 200
# A click is the mean of this many interior points, so it tends to be near the centre.
CLICK_POINT_COUNT = 4

# A prompt that marks a bright region that is no tooth.
BACKGROUND_PROBABILITY = 0.04
BACKGROUND_BLUR_VOXELS = 2
BACKGROUND_MIN_INTENSITY = 0.4
BACKGROUND_MAX_OCCUPANCY = 0.1
BACKGROUND_RADIUS_RANGE_MM = (2.5, 5)
BACKGROUND_ASPECT = (1.5, 1, 1)

# A prompt that extends into dense bone beyond the apex.
EXTENSION_PROBABILITY = 0.2
EXTENSION_RANGE_MM = (2, 7)
EXTENSION_BLUR_VOXELS = 1.5
EXTENSION_INTENSITY_RANGE = (0.5, 0.85)

# Errors of a coarse mask. Lengths are in the locator's voxels.
NOISE_AMPLITUDE_RANGE = (0.04, 0.2)
NOISE_SCALE_RANGE = (2, 6)
NOISE_MIN_OCCUPANCY = 0.03
BLUR_RANGE = (0.8, 1.3)
THRESHOLD_RANGE = (0.33, 0.58)
DEFECT_NOISE_SCALE = 5
TRUNCATION_PROBABILITY = 0.35
TRUNCATION_NOISE_AMPLITUDE = 2.5
TRUNCATION_DISTANCE_RANGE = (3, 10)
LEAK_PROBABILITY = 0.15
LEAK_BLUR = 2.5
LEAK_MIN_OCCUPANCY = 0.06
LEAK_IS_TARGET_PROBABILITY = 0.7
NO_NEIGHBOURS_PROBABILITY = 0.1


@dataclass(frozen=True)
class RefinerSampler:
    """Samples patches at `voxel_mm`, with prompts that have the resolution `coarse_voxel_mm`."""

    voxel_mm: float
    coarse_voxel_mm: float

    def sample_patch(self, rng: Generator, scan: LabelledScan) -> tuple[Tensor, ...]:
        """Return the image and the prompt as two channels, the target's occupancy, and whether it is an implant."""
        label, centre = _sample_target(rng, scan)
        is_click = label > 0 and rng.random() < CLICK_PROBABILITY
        if is_click:
            centre = _sample_click(rng, scan, label)
        else:
            centre = centre + rng.normal((0, 0, _get_apical_sign(label) * APICAL_SHIFT_MM), CENTRE_SIGMA_MM)
        patch = Patch.sample_geometry(rng, scan.image.grid, centre, PATCH_SHAPE, self.voxel_mm)
        labels = scan.instance_labels[patch.box]
        occupancy = scan.occupancy[patch.box]
        is_neighbour = (labels != label) & (labels < PONTIC_LABELS.start)
        channels = patch.sample_channels(
            scan.image.voxels[patch.box], occupancy * (labels == label), occupancy * is_neighbour
        )
        gain_range = CHILD_GAIN_RANGE if is_child_dentition(scan.centres_mm) else ADULT_GAIN_RANGE
        image = patch.simulate_acquisition(rng, channels[0], gain_range, scan.is_real)
        target, neighbours = channels[1:] * (patch.fov_mask / MAX_OCCUPANCY)
        prompt_mask = target if label else self._sample_false_positive(rng, image, neighbours)
        if rng.random() < EXTENSION_PROBABILITY and label in NUMBERED:
            prompt_mask = torch.maximum(target, self._sample_root_extension(rng, target, image, label))
        prompt = self._sample_coarse_prompt(rng, prompt_mask * (not is_click), neighbours)
        if is_click:
            prompt[self._create_ellipsoid(np.full(3, CLICK_RADIUS_MM))] = CLICK_PROMPT
        inputs = torch.stack([compress_intensity(image), prompt])
        return inputs, target * (label in LABELS), torch.tensor(float(label in IMPLANT_LABELS))

    def _sample_false_positive(self, rng: Generator, image: Tensor, neighbours: Tensor) -> Tensor:
        is_bright = blur_volume(image, BACKGROUND_BLUR_VOXELS) > BACKGROUND_MIN_INTENSITY
        ellipsoid = self._create_ellipsoid(rng.uniform(*BACKGROUND_RADIUS_RANGE_MM, 3) * BACKGROUND_ASPECT)
        return (is_bright & (neighbours < BACKGROUND_MAX_OCCUPANCY) & ellipsoid).float()

    def _sample_root_extension(self, rng: Generator, target: Tensor, image: Tensor, label: int) -> Tensor:
        shift = _get_apical_sign(label) * round(rng.uniform(*EXTENSION_RANGE_MM) / self.voxel_mm)
        is_dense = blur_volume(image, EXTENSION_BLUR_VOXELS) > rng.uniform(*EXTENSION_INTENSITY_RANGE)
        return F.pad(target, (0, 0, 0, 0, shift, -shift)) * is_dense

    def _sample_coarse_prompt(self, rng: Generator, target: Tensor, neighbours: Tensor) -> Tensor:
        """Return a prompt with the locator's worst errors: dilation, erosion, a missing root or a leak."""
        shape = tuple(round(size * self.voxel_mm / self.coarse_voxel_mm) for size in target.shape)
        coarse_masks = F.interpolate(torch.stack([target, neighbours])[None], shape, mode="trilinear")[0]
        amplitude = rng.uniform(*NOISE_AMPLITUDE_RANGE)
        target_score, neighbour_score = (_perturb_mask(rng, mask, amplitude) for mask in coarse_masks)
        is_tooth = torch.maximum(target_score, neighbour_score) > rng.uniform(*THRESHOLD_RANGE)
        prompt = torch.where(target_score >= neighbour_score, TARGET_PROMPT, NEIGHBOUR_PROMPT) * is_tooth
        if rng.random() < TRUNCATION_PROBABILITY:
            distance = (torch.arange(shape[0]) - shape[0] / 2)[:, None, None] * int(rng.choice([-1, 1]))
            noise = TRUNCATION_NOISE_AMPLITUDE * generate_noise(rng, shape, DEFECT_NOISE_SCALE)
            prompt *= distance + noise < rng.uniform(*TRUNCATION_DISTANCE_RANGE)
        if rng.random() < LEAK_PROBABILITY:
            is_near_target = blur_volume(coarse_masks[0], LEAK_BLUR) > LEAK_MIN_OCCUPANCY
            leak = (generate_noise(rng, shape, DEFECT_NOISE_SCALE) > 1) & is_near_target
            prompt[leak] = TARGET_PROMPT if rng.random() < LEAK_IS_TARGET_PROBABILITY else NEIGHBOUR_PROMPT
        if rng.random() < NO_NEIGHBOURS_PROBABILITY:
            prompt.clamp_(min=0)
        return F.interpolate(prompt[None, None], target.shape, mode="trilinear")[0, 0]

    def _create_ellipsoid(self, radii_mm: Array) -> Tensor:
        scale = self.voxel_mm / radii_mm
        affine = create_affine(np.diag(scale), -np.array(PATCH_SHAPE) / 2 * scale)
        return create_coordinate_grid(PATCH_SHAPE, affine).norm(dim=-1) < 1


def _sample_target(rng: Generator, scan: LabelledScan) -> tuple[int, Array]:
    """Return a label and its centre. The target mask of a pontic, or of the background label 0, is empty."""
    weights = np.array([_get_sampling_weight(label) for label in scan.centres_mm])
    if not len(weights) or rng.random() < BACKGROUND_PROBABILITY:
        return 0, sample_random_point(rng, scan.image.grid)
    label = int(rng.choice(list(scan.centres_mm), p=weights / weights.sum()))
    return label, scan.centres_mm[label]


def _get_sampling_weight(label: int) -> float:
    if label not in NUMBERED:
        return UNNUMBERED_SAMPLING_WEIGHT
    return MOLAR_SAMPLING_WEIGHT if is_molar(label) else 1


def _get_apical_sign(label: int) -> int:
    """Return the direction of the apex along z, or 0 if the label does not tell the jaw."""
    return (1 if is_upper(label) else -1) if label in NUMBERED else 0


def _sample_click(rng: Generator, scan: LabelledScan, label: int) -> Array:
    grid = scan.image.grid
    box = grid.get_bounding_box([scan.centres_mm[label]], CLICK_SEARCH_RADIUS_MM / grid.spacing_mm)
    interior = np.argwhere((scan.instance_labels[box] == label) & (scan.occupancy[box] > CLICK_MIN_OCCUPANCY))
    if not len(interior):
        return scan.centres_mm[label]
    return grid.crop_to_box(box).map_index_to_lps(rng.choice(interior, CLICK_POINT_COUNT).mean(0))


def _perturb_mask(rng: Generator, mask: Tensor, amplitude: float) -> Tensor:
    blurred = blur_volume(mask, rng.uniform(*BLUR_RANGE))
    noise = generate_noise(rng, tuple(mask.shape), rng.uniform(*NOISE_SCALE_RANGE))
    return blurred + amplitude * noise * (blurred > NOISE_MIN_OCCUPANCY)
