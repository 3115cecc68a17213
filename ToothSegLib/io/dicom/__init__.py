"""Reading DICOM as scanners export it."""
