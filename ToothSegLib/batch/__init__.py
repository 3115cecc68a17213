"""Segmenting a directory of scans."""
