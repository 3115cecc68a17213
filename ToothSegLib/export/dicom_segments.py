"""A DICOM segmentation that refers to the scan's images. It is the only file that names the patient."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import highdicom
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from ..anatomy.labels import LABEL_TABLE, Layer
from ..anatomy.notation import Notation
from ..anatomy.snomed import Term
from ..core.volume import Array
from ..errors import ToothSegError
from ..geometry.layers import rasterise_layer
from ..io.dicom.frames import suppress_dicom_logging
from ..io.dicom.stacks import Stack
from ..results.result import transform_structures
from ..results.structure import Structure
from ..version import SOFTWARE, VERSION
from .context import ExportContext
from .dicom_sources import UTF_8_CHARACTER_SET, SourceImages, get_slice_index
from .formats import DICOM_REQUIRED_MESSAGE

SERIES_NUMBER = 900
# PixelData has an even number of bytes.
WORD_BIT_COUNT = 16
TRIAL_LABEL = 11


def validate_dicom_source(stack: Stack | None) -> None:
    """Raise ToothSegError, before any slow work, if no DICOM SEG can refer to `stack`."""
    sources = _open_sources(stack)
    labels = np.ones((1, *sources.grid.shape[1:]), np.uint8)
    with suppress_dicom_logging():
        trial = _create_segmentation(sources, [min(sources.frames)], labels, [_describe_segment(1, TRIAL_LABEL, False)])
        _save_segmentation(trial, sources, io.BytesIO())


def write_dicom_segments(context: ExportContext, path: Path) -> None:
    """Write a binary segmentation with one segment per structure, or no file if there is none."""
    sources = _open_sources(context.stack)
    structures = transform_structures(context.result.stored_structures, context.to_dicom)
    with suppress_dicom_logging():
        layers = [_encode_layer(structures, layer, sources, context.result.edited) for layer in context.layers]
        if segmentations := [segmentation for segmentation in layers if segmentation is not None]:
            _save_segmentation(_merge_layers(segmentations), sources, path)


def _open_sources(stack: Stack | None) -> SourceImages:
    if stack is None:
        raise ToothSegError(DICOM_REQUIRED_MESSAGE)
    return SourceImages(stack)


def _encode_layer(
    structures: Sequence[Structure], layer: Layer, sources: SourceImages, is_edited: bool
) -> Dataset | None:
    numbers = [structure.number for structure in structures if structure.definition.layer is layer]
    if not numbers:
        return None
    labels = rasterise_layer(structures, layer, sources.grid).voxels
    slice_indices = [index for index in sorted(sources.frames) if labels[index].any()]
    if not slice_indices:
        return None
    segment_numbers = np.zeros(max(numbers) + 1, labels.dtype)
    segment_numbers[numbers] = range(1, len(numbers) + 1)
    pixels = np.array([segment_numbers[labels[index]] for index in slice_indices])
    descriptions = [_describe_segment(index, number, is_edited) for index, number in enumerate(numbers, 1)]
    return _create_segmentation(sources, slice_indices, pixels, descriptions)


def _create_segmentation(
    sources: SourceImages,
    slice_indices: Sequence[int],
    pixels: Array,
    descriptions: Sequence[highdicom.seg.SegmentDescription],
) -> Dataset:
    """`pixels` holds segment numbers, with shape (slice, row, column)."""
    try:
        segmentation = highdicom.seg.Segmentation(
            [sources.create_placeholder(index) for index in slice_indices],
            pixels,
            "BINARY",
            descriptions,
            series_instance_uid=highdicom.UID(),
            series_number=SERIES_NUMBER,
            sop_instance_uid=highdicom.UID(),
            instance_number=1,
            manufacturer=SOFTWARE,
            manufacturer_model_name=SOFTWARE,
            software_versions=VERSION,
            device_serial_number="0",
            series_description="Teeth",
            content_label="TEETH",
        )
    except (AttributeError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ToothSegError(
            f"A DICOM SEG cannot be made from the scan's DICOM files ({error}), so choose another format."
        ) from error
    # highdicom shares the identification of a single segment, which merging layers needs for each frame.
    if identification := segmentation.SharedFunctionalGroupsSequence[0].pop("SegmentIdentificationSequence", None):
        for groups in segmentation.PerFrameFunctionalGroupsSequence:
            groups.SegmentIdentificationSequence = identification.value
    return segmentation


def _merge_layers(layers: Sequence[Dataset]) -> Dataset:
    """Append the segments and frames of all layers to the first.

    highdicom takes overlapping segments only as one full volume per segment, which would need gigabytes.
    """
    merged = layers[0]
    if len(layers) == 1:
        return merged
    segments: list[Dataset] = []
    frames: list[Dataset] = []
    pixel_bits = 0
    frame_bit_count = merged.Rows * merged.Columns
    for layer in layers:
        # Frames do not end on byte boundaries, and the padding after the last one need not be zero.
        bit_mask = (1 << (int(layer.NumberOfFrames) * frame_bit_count)) - 1
        pixel_bits |= (int.from_bytes(layer.PixelData, "little") & bit_mask) << (len(frames) * frame_bit_count)
        for groups in layer.PerFrameFunctionalGroupsSequence:
            # Frames may share this item, so it is replaced and not modified.
            identification = Dataset()
            layer_segment_number = groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber
            identification.ReferencedSegmentNumber = layer_segment_number + len(segments)
            groups.add_new("SegmentIdentificationSequence", "SQ", [identification])
        for segment in layer.SegmentSequence:
            segment.SegmentNumber += len(segments)
        segments += layer.SegmentSequence
        frames += layer.PerFrameFunctionalGroupsSequence
    _index_frames(frames, {index: rank for rank, index in enumerate(sorted(set(map(get_slice_index, frames))), 1)})
    merged.SegmentSequence = segments
    merged.PerFrameFunctionalGroupsSequence = frames
    merged.NumberOfFrames = len(frames)
    merged.SegmentsOverlap = "YES"
    word_count = -(-len(frames) * frame_bit_count // WORD_BIT_COUNT)
    merged.PixelData = pixel_bits.to_bytes(2 * word_count, "little")
    return merged


def _index_frames(frames: Sequence[Dataset], position_ranks: Mapping[int, int]) -> None:
    for groups in frames:
        segment_number = groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber
        groups.FrameContentSequence[0].DimensionIndexValues = [segment_number, position_ranks[get_slice_index(groups)]]


def _save_segmentation(segmentation: Dataset, sources: SourceImages, file: Path | io.BytesIO) -> None:
    sources.restore_references(segmentation)
    # highdicom 0.27, which Slicer bundles, writes no character set.
    segmentation.SpecificCharacterSet = UTF_8_CHARACTER_SET
    segmentation.save_as(file)


def _describe_segment(segment_number: int, label: int, is_edited: bool) -> highdicom.seg.SegmentDescription:
    definition = LABEL_TABLE[label]
    description = highdicom.seg.SegmentDescription(
        segment_number,
        Notation.FDI.format_title(label),
        _create_code(definition.snomed_category),
        _create_code(definition.snomed_type),
        "SEMIAUTOMATIC" if is_edited else "AUTOMATIC",
        highdicom.AlgorithmIdentificationSequence(SOFTWARE, codes.DCM.ArtificialIntelligence, VERSION),
        anatomic_regions=[_create_code(LABEL_TABLE[definition.parent].snomed_type)] if definition.parent else None,
        display_color=highdicom.color.CIELabColor.from_rgb(*definition.colour),
    )
    if definition.snomed_modifier:
        modifier = highdicom.sr.CodedConcept.from_code(_create_code(definition.snomed_modifier))
        description.SegmentedPropertyTypeCodeSequence[0].SegmentedPropertyTypeModifierCodeSequence = [modifier]
    return description


def _create_code(term: Term) -> Code:
    return Code(str(term[0]), "SCT", term[1])
