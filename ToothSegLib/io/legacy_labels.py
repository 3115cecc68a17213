"""Migration of the label maps that `toothseg simulate` wrote up to 0.2.0, in which pontics had the implants' labels."""

import re

import numpy as np
from scipy import ndimage

from ..anatomy.fdi import IMPLANT_LABELS, PONTIC_LABELS
from ..core.volume import Array, Volume

SIMULATED_CASE_PATTERN = re.compile(r"\d{5}")
# A pontic is a crown, so it is short and about as wide as it is long. An implant exceeds one of these limits.
MAX_PONTIC_LENGTH_MM = 14
MAX_PONTIC_ELONGATION = 1.7


def migrate_pontics(case_name: str, labels: Volume) -> Volume:
    """Return `labels` with a pontic's label for each crown among the implants, if 0.2.0 or earlier simulated it.

    No header identifies those files. They label by tooth site, whereas later releases count implants from 201.
    """
    if not SIMULATED_CASE_PATTERN.fullmatch(case_name):
        return labels
    boxes = dict(enumerate(ndimage.find_objects(labels.voxels, max(PONTIC_LABELS)), 1))
    implants = [label for label in IMPLANT_LABELS if boxes[label]]
    if implants == list(IMPLANT_LABELS[: len(implants)]) or any(boxes[label] for label in PONTIC_LABELS):
        return labels
    voxels = labels.voxels.copy()
    for index, label in enumerate(implants):
        region = voxels[boxes[label]]
        if _is_crown(labels.grid.map_index_to_lps(np.argwhere(region == label))):
            region[region == label] = PONTIC_LABELS[index % len(PONTIC_LABELS)]
    return Volume(voxels, labels.affine)


def _is_crown(points_mm: Array) -> bool:
    variances, principal_axes = np.linalg.eigh(np.cov(points_mm.T, bias=True))
    length_mm = np.ptp(points_mm @ principal_axes[:, -1])
    return bool(length_mm < MAX_PONTIC_LENGTH_MM and variances[-1] < MAX_PONTIC_ELONGATION**2 * variances[-2])
