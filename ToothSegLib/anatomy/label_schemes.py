"""Conversion of external label schemes to the values of the label table."""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from ..core.volume import Array, Volume, pad_box
from ..errors import ToothSegError
from .fdi import IMPLANT, IMPLANT_LABELS, PERMANENT, PONTIC_LABELS
from .labels import LABEL_TABLE, PULP_OFFSET, Layer, list_labels

BACKGROUND = 0
PONTIC = PONTIC_LABELS[0]
# The temporary label of a prosthetic crown, until it is assigned to a tooth.
CROWN = 255
# A tooth receives part of a crown if its contact area is at least this fraction of the largest contact area.
MIN_CROWN_CONTACT_FRACTION = 0.3
CROWN_CONTACT_RADIUS_VOXELS = 2
MAX_REPORTED_LABEL_COUNT = 5

_TOOTHFAIRY_UNCHANGED = (BACKGROUND, *list_labels(Layer.BONE), *PERMANENT, *(fdi + PULP_OFFSET for fdi in PERMANENT))
# The pharynx, both incisive canals and the lingual canal have no row in the label table.
_TOOTHFAIRY_IGNORED = (7, 103, 104, 105)
# For every scheme, the label that a stored value means.
SCHEMES = {
    "fdi": {label: label for label in (BACKGROUND, *LABEL_TABLE, *PONTIC_LABELS)},
    "sts": {label: label for label in (BACKGROUND, *PERMANENT)},
    "toothfairy": {label: label for label in _TOOTHFAIRY_UNCHANGED}
    | dict.fromkeys(_TOOTHFAIRY_IGNORED, BACKGROUND)
    | {8: PONTIC, 9: CROWN, 10: IMPLANT},
}


def convert_labels(labels: Volume, scheme: str) -> Volume:
    """Return the teeth layer of a label map in one of `SCHEMES`. A tooth includes its pulp and its prosthetic crown.

    Raises:
        ToothSegError: If the map has a value that the scheme does not define.
    """
    return _convert_layer(labels, scheme, Layer.TEETH)


def convert_layers(labels: Volume, scheme: str) -> dict[Layer, Volume]:
    """Split a label map in one of `SCHEMES` into a map for every layer that it labels, and always one for the teeth.

    The teeth layer is that of `convert_labels`.
    """
    layers = {layer: _convert_layer(labels, scheme, layer) for layer in Layer}
    return {layer: volume for layer, volume in layers.items() if layer is Layer.TEETH or volume.voxels.any()}


def _convert_layer(labels: Volume, scheme: str, layer: Layer) -> Volume:
    label_by_value = SCHEMES[scheme]
    foreground = labels.voxels != BACKGROUND
    values, value_indices = np.unique(labels.voxels[foreground], return_inverse=True)
    _validate_values(values, label_by_value, scheme)
    layer_labels = np.array([_get_layer_label(label_by_value[value], layer) for value in values.tolist()], np.uint8)
    converted = np.zeros(labels.voxels.shape, np.uint8)
    converted[foreground] = layer_labels[value_indices]
    if layer is Layer.TEETH and CROWN in label_by_value.values():
        _separate_implants(converted)
        _assign_crowns(converted)
    return Volume(converted, labels.affine)


def _validate_values(values: Array, label_by_value: Mapping[int, int], scheme: str) -> None:
    if unknown := [f"{value:g}" for value in values.tolist() if value not in label_by_value]:
        raise ToothSegError(f"the {scheme} scheme has no label {', '.join(unknown[:MAX_REPORTED_LABEL_COUNT])}")


def _get_layer_label(label: int, layer: Layer) -> int:
    """Return the value that a voxel with `label` has in the map of `layer`."""
    if label not in LABEL_TABLE:
        # Pontics and crowns exist only in the teeth layer of training labels.
        return label if layer is Layer.TEETH else BACKGROUND
    definition = LABEL_TABLE[label]
    if definition.layer is layer:
        return label
    return _get_layer_label(definition.parent, layer) if definition.parent else BACKGROUND


def _separate_implants(labels: Array) -> None:
    """Give every connected component of `IMPLANT` a separate label, in place."""
    is_implant = labels == IMPLANT
    components = ndimage.label(is_implant, np.ones((3, 3, 3)))[0]
    labels[is_implant] = IMPLANT + (components[is_implant] - 1) % len(IMPLANT_LABELS)


def _assign_crowns(labels: Array) -> None:
    """Relabel every `CROWN` voxel, in place, as the nearest supporting tooth, or as a pontic if there is none."""
    components = ndimage.label(labels == CROWN)[0]
    for component, bounding_box in enumerate(ndimage.find_objects(components), 1):
        box = pad_box(bounding_box, CROWN_CONTACT_RADIUS_VOXELS, labels.shape)
        crown = components[box] == component
        local_labels = labels[box]
        dilated = ndimage.binary_dilation(crown, iterations=CROWN_CONTACT_RADIUS_VOXELS)
        contact_counts = np.bincount(local_labels[dilated], minlength=CROWN + 1)
        contact_counts[[BACKGROUND, CROWN]] = 0
        if not contact_counts.any():
            local_labels[crown] = PONTIC
            continue
        is_support = (contact_counts >= MIN_CROWN_CONTACT_FRACTION * contact_counts.max())[local_labels]
        nearest = ndimage.distance_transform_edt(~is_support, return_distances=False, return_indices=True)
        local_labels[crown] = local_labels[tuple(nearest)][crown]
