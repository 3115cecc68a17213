"""The parameters that all the teeth of one simulated patient have in common."""

from dataclasses import dataclass

from numpy.random import Generator

from ..imaging.distributions import Choice, LogUniform, Uniform
from .traits import Trait, Traits

ENAMEL_INTENSITY = Uniform(1.25, 1.9)
ENAMEL_THICKNESS_MM = Uniform(1, 1.9)
CHILD_PULP_THRESHOLD = Uniform(0.6, 0.8)
ADULT_PULP_THRESHOLD = Uniform(0.7, 1.04)
METAL_INTENSITY = LogUniform(2.2, 6)
TITANIUM_INTENSITY = LogUniform(1.9, 5.5)
YOUNG_RESTORATION_PROBABILITY = 0.08
ADULT_RESTORATION_PROBABILITY = Choice((0.1, 0.3, 0.7))
HEALTHY_CREST_PROBABILITY = 0.75
HEALTHY_CREST_DEPTH_MM = Uniform(0.8, 3)
RESORBED_CREST_DEPTH_MM = Uniform(3, 6)
ROOT_SCALE = Uniform(0.88, 1.2)
DILATION_MM = Uniform(-0.06, 0.08)
CONTACT_DILATION_MM = Uniform(0, 0.3)


@dataclass(frozen=True)
class PatientParameters:
    """One patient's tissue properties and dental history.

    Attributes:
        traits: The conditions that are present.
        enamel_intensity: Intensity of mature enamel.
        enamel_thickness_mm: Thickness at a posterior tooth's occlusal surface.
        pulp_threshold: The centrality above which a tooth is pulp; lower values widen the canals.
        metal_intensity: Intensity of restorations and appliances.
        titanium_intensity: Intensity of implants and plates.
        restoration_probability: Mean probability that a tooth is restored.
        crest_depth_mm: Distance from a tooth's neck to the alveolar crest.
        root_scale: Factor on root lengths.
        dilation_mm: Outward offset of all tooth surfaces.
        contact_dilation_mm: Additional offset of the proximal surfaces of crowns.
    """

    traits: Traits
    enamel_intensity: float
    enamel_thickness_mm: float
    pulp_threshold: float
    metal_intensity: float
    titanium_intensity: float
    restoration_probability: float
    crest_depth_mm: float
    root_scale: float
    dilation_mm: float
    contact_dilation_mm: float

    @classmethod
    def from_traits(cls, rng: Generator, traits: Traits) -> "PatientParameters":
        """Sample parameters that are consistent with `traits`."""
        is_young = bool(traits & {Trait.BRACES, Trait.CHILD})
        return cls(
            traits,
            enamel_intensity=ENAMEL_INTENSITY.sample_value(rng),
            enamel_thickness_mm=ENAMEL_THICKNESS_MM.sample_value(rng),
            pulp_threshold=(CHILD_PULP_THRESHOLD if Trait.CHILD in traits else ADULT_PULP_THRESHOLD).sample_value(rng),
            metal_intensity=METAL_INTENSITY.sample_value(rng),
            titanium_intensity=TITANIUM_INTENSITY.sample_value(rng),
            restoration_probability=(
                YOUNG_RESTORATION_PROBABILITY if is_young else ADULT_RESTORATION_PROBABILITY.sample_value(rng)
            ),
            crest_depth_mm=(
                HEALTHY_CREST_DEPTH_MM
                if is_young or rng.random() < HEALTHY_CREST_PROBABILITY
                else RESORBED_CREST_DEPTH_MM
            ).sample_value(rng),
            root_scale=ROOT_SCALE.sample_value(rng),
            dilation_mm=DILATION_MM.sample_value(rng),
            contact_dilation_mm=CONTACT_DILATION_MM.sample_value(rng),
        )
