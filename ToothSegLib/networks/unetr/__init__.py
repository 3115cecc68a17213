"""Almalki and Latecki, "Masked deep embeddings of patches for teeth segmentation in cone beam CT images"."""

from ... import monai_compatibility  # noqa: F401
