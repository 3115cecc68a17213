"""The conditions that a simulated scan can have, and their probabilities."""

from collections.abc import Collection
from enum import Enum

from numpy.random import Generator


class Trait(Enum):
    """A condition that makes segmentation harder. The values are command-line choices."""

    FILLINGS = "fillings"
    CROWNS = "crowns"
    ROOT_FILLINGS = "root-fillings"
    BRIDGES = "bridges"
    IMPLANTS = "implants"
    BRACES = "braces"
    RETAINER = "retainer"
    PLATES = "plates"
    BITE_BLOCK = "bite-block"
    DENSE_BONE = "dense-bone"

    GAPS = "gaps"
    FEW_TEETH = "few-teeth"
    TOOTHLESS = "toothless"
    CLOSED_GAPS = "closed-gaps"
    CROWDING = "crowding"
    CLOSED_BITE = "closed-bite"
    IMPACTED_WISDOM = "impacted-wisdom"
    IMPACTED_CANINES = "impacted-canines"
    BLUNT_ROOTS = "blunt-roots"
    CURVED_ROOTS = "curved-roots"
    SUPERNUMERARY_TEETH = "extra-teeth"
    RETAINED_PRIMARY = "retained-primary"
    CHILD = "child"

    DRY_SKULL = "dry-skull"
    NO_DENTAL_REGION = "no-mouth"


Traits = frozenset[Trait]

# Rare traits are oversampled relative to clinical prevalence, so that the networks learn them.
TRAIT_PROBABILITIES = {
    Trait.FILLINGS: 0.55,
    Trait.CROWNS: 0.55,
    Trait.ROOT_FILLINGS: 0.5,
    Trait.BRIDGES: 0.25,
    Trait.IMPLANTS: 0.3,
    Trait.BRACES: 0.16,
    Trait.RETAINER: 0.08,
    Trait.PLATES: 0.12,
    Trait.BITE_BLOCK: 0.4,
    Trait.DENSE_BONE: 0.45,
    Trait.GAPS: 0.45,
    Trait.FEW_TEETH: 0.13,
    Trait.TOOTHLESS: 0.07,
    Trait.CLOSED_GAPS: 0.1,
    Trait.CROWDING: 0.35,
    Trait.CLOSED_BITE: 0.5,
    Trait.IMPACTED_WISDOM: 0.45,
    Trait.IMPACTED_CANINES: 0.12,
    Trait.BLUNT_ROOTS: 0.12,
    Trait.CURVED_ROOTS: 0.2,
    Trait.SUPERNUMERARY_TEETH: 0.25,
    Trait.RETAINED_PRIMARY: 0.07,
    Trait.CHILD: 0.18,
    Trait.DRY_SKULL: 0.04,
    Trait.NO_DENTAL_REGION: 0.03,
}
EDENTULOUS_IMPLANT_PROBABILITY = 0.5
ADULT_TRAITS = {
    Trait.BRIDGES,
    Trait.IMPLANTS,
    Trait.GAPS,
    Trait.FEW_TEETH,
    Trait.TOOTHLESS,
    Trait.CLOSED_GAPS,
    Trait.ROOT_FILLINGS,
    Trait.IMPACTED_WISDOM,
    Trait.IMPACTED_CANINES,
    Trait.RETAINED_PRIMARY,
}


def sample_traits(
    rng: Generator, required_traits: Collection[Trait] = (), excluded_traits: Collection[Trait] = ()
) -> Traits:
    """Sample traits outside `excluded_traits`, and add `required_traits`. No adult trait is sampled for a child."""
    sampled = {
        trait
        for trait, probability in TRAIT_PROBABILITIES.items()
        if rng.random() < probability and trait not in excluded_traits
    }
    if ADULT_TRAITS.intersection(required_traits):
        sampled.discard(Trait.CHILD)
    if (
        Trait.TOOTHLESS in sampled
        and Trait.IMPLANTS not in excluded_traits
        and rng.random() < EDENTULOUS_IMPLANT_PROBABILITY
    ):
        sampled.add(Trait.IMPLANTS)
    if Trait.CHILD in (*sampled, *required_traits):
        sampled -= ADULT_TRAITS
    return frozenset((*sampled, *required_traits))
