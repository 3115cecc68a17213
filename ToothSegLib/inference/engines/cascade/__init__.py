"""The default engine: a cascade of three U-Nets."""

from .engine import CascadeEngine

ENGINE = CascadeEngine
