"""NIfTI, NRRD and MetaImage readers that verify every checksum and length, and decompress once."""
