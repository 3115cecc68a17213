"""Writing a volume as DICOM, in the ways that scanners do."""

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

STUDY_UID = uid.generate_uid()
FRAME_OF_REFERENCE_UID = uid.generate_uid()
PATIENT = "Müller^Zoë"


def create_dataset(**values):
    dataset = Dataset()
    dataset.update(values)
    return dataset


def create_image(pixels, sop_class=uid.CTImageStorage, **values):
    dataset = create_dataset(
        SOPClassUID=sop_class, SOPInstanceUID=uid.generate_uid(), StudyInstanceUID=STUDY_UID, Modality="CT"
    )
    dataset.update({"SpecificCharacterSet": "ISO_IR 192", "PatientName": PATIENT, "PatientID": "P4711", **values})
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.set_pixel_data(pixels, "RGB" if pixels.shape[-1] == 3 else "MONOCHROME2", 8 * pixels.itemsize)
    return dataset


def get_geometry_attributes(volume):
    spacing = volume.grid.spacing_mm
    cosines = (volume.affine[:3, :3] / spacing).T[[2, 1]].ravel()
    return {"PixelSpacing": spacing[1:].round(6).tolist()}, {"ImageOrientationPatient": cosines.round(8).tolist()}


def get_position_attributes(volume, index):
    return {"ImagePositionPatient": volume.grid.map_index_to_lps((index, 0, 0)).round(4).tolist()}


def create_series(volume, number=1):
    """Create a classic series whose Slice Thickness is wrong and whose instance numbers descend."""
    measures, orientation = get_geometry_attributes(volume)
    shared_directory = {"SeriesInstanceUID": uid.generate_uid(), "SeriesNumber": number, "SliceThickness": 3}
    shared_directory |= {"FrameOfReferenceUID": FRAME_OF_REFERENCE_UID, **measures, **orientation}
    return [
        create_image(
            pixels,
            InstanceNumber=len(volume.voxels) - index,
            **shared_directory,
            **get_position_attributes(volume, index),
        )
        for index, pixels in enumerate(volume.voxels)
    ]


def create_enhanced_file(volume, order=None):
    """Create an enhanced multi-frame file with per-frame positions."""
    order = range(len(volume.voxels)) if order is None else order
    measures, orientation = get_geometry_attributes(volume)
    shared_directory = create_dataset(
        PixelMeasuresSequence=[create_dataset(**measures, SliceThickness=1)],
        PlaneOrientationSequence=[create_dataset(**orientation)],
    )
    return create_image(
        volume.voxels[order],
        uid.EnhancedCTImageStorage,
        SeriesInstanceUID=uid.generate_uid(),
        FrameOfReferenceUID=FRAME_OF_REFERENCE_UID,
        SharedFunctionalGroupsSequence=[shared_directory],
        PerFrameFunctionalGroupsSequence=[
            create_dataset(PlanePositionSequence=[create_dataset(**get_position_attributes(volume, index))])
            for index in order
        ],
    )


def create_concatenation(volume, part_count):
    """Create one enhanced volume in `part_count` files."""
    shared_directory = {"SeriesInstanceUID": uid.generate_uid(), "ConcatenationUID": uid.generate_uid()}
    parts = [create_enhanced_file(volume, order) for order in np.array_split(np.arange(len(volume.voxels)), part_count)]
    for number, part in enumerate(parts, 1):
        part.update(shared_directory | {"InConcatenationNumber": number, "InConcatenationTotalNumber": part_count})
    return parts


def create_plain_multi_frame(volume, **values):
    """Create a multi-frame file with a single slice's header, as several CBCT programs do."""
    measures, orientation = get_geometry_attributes(volume)
    shared_directory = {"SeriesInstanceUID": uid.generate_uid(), "FrameOfReferenceUID": FRAME_OF_REFERENCE_UID}
    return create_image(
        volume.voxels, **shared_directory | measures | orientation | get_position_attributes(volume, 0) | values
    )


def save_datasets(datasets, directory, stem="I"):
    """Write files without suffixes, whose names are not in slice order."""
    directory.mkdir(exist_ok=True, parents=True)
    paths = [directory / f"{stem}{name}" for name in np.random.default_rng(0).permutation(len(datasets))]
    for dataset, path in zip(datasets, paths, strict=True):
        dataset.save_as(path, enforce_file_format=True)
    return paths
