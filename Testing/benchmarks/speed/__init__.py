"""Timings of every feature through every interface, and of baseline networks. Linux only."""
