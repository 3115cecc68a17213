"""Labelled cone-beam CT scans, simulated from a seed.

Unless a module says otherwise, lengths are in millimetres, surfaces are signed distances that are negative inside,
and intensities are normalised so that soft tissue is 0 and dentine is 1. A seed's scan depends on the order in which
values are sampled.
"""
