"""Scoring a model against labelled scans."""

from .. import monai_compatibility  # noqa: F401
