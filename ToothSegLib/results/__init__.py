"""Structures, results, and the checks on them."""
