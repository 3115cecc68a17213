"""Reading a DICOM SEG with pydicom alone."""

import numpy as np
import pydicom


def read_segment_masks(path, grid):
    """Return each segment's boolean mask on `grid`, by segment label."""
    dataset = pydicom.dcmread(path)
    names = {segment.SegmentNumber: segment.SegmentLabel for segment in dataset.SegmentSequence}
    masks = {name: np.zeros(grid.shape, bool) for name in names.values()}
    for groups, pixels in zip(dataset.PerFrameFunctionalGroupsSequence, dataset.pixel_array, strict=True):
        index = grid.map_lps_to_index(np.array(groups.PlanePositionSequence[0].ImagePositionPatient, float))
        assert np.allclose(index, (round(index[0]), 0, 0), atol=0.01)
        masks[names[groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber]][round(index[0])] = pixels > 0
    return masks
