"""Score a model on every simulated trait and scan degradation separately, with held-out patients."""

import argparse
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from toothseg import HeaderError, segment
from toothseg.anatomy.fdi import IMPLANT_LABELS, PRIMARY, SUPERNUMERARY_LABELS
from toothseg.evaluation.matching import LABEL_VALUE_COUNT, match_teeth
from toothseg.evaluation.summary import format_metrics, summarise_all_teeth, summarise_matches
from toothseg.imaging.field import Field
from toothseg.io.anatomy import load_anatomy
from toothseg.simulation.simulator import Simulator
from toothseg.simulation.traits import Trait

from .comparison import HELD_OUT
from .stress_scans import DEGRADATIONS

# A tooth with a smaller fraction of its volume in the field of view is not scored.
MIN_FRACTION_IN_VIEW = 0.3
EDENTULOUS_TRAITS = (Trait.NO_DENTAL_REGION, Trait.TOOTHLESS)
VOXEL_MM = 0.3
HEAD_VOXEL_MM = 0.5
SEEDS_PER_TRAIT = 1000
LABEL_GROUPS = {"primary teeth": PRIMARY, "extra teeth": SUPERNUMERARY_LABELS, "implants": IMPLANT_LABELS}


def count_label_voxels(labels):
    return np.bincount(labels.voxels[labels.voxels > 0], minlength=LABEL_VALUE_COUNT)


def score_scan(name, image, labels, uncropped_labels, model):
    """Return the scan's matches. If its header is rejected, all its teeth count as missed."""
    try:
        teeth = segment(image, model=model).teeth
    except HeaderError:
        teeth = ()
    is_excluded = count_label_voxels(labels) < MIN_FRACTION_IN_VIEW * count_label_voxels(uncropped_labels)
    return [match for match in match_teeth(name, teeth, labels) if not is_excluded[match.label]]


def iter_stress_cases(simulator, seeds):
    """Yield every case's name and its scans, as (image, labels in the field of view, uncropped labels)."""

    def simulate_scan(seed, *traits, voxel_mm=VOXEL_MM, field=Field.TEETH):
        simulator.required_traits = traits
        image, labels = simulator.simulate_scan(seed, voxel_mm, field)
        return image, labels, labels

    @cache
    def simulate_plain_scan(seed):
        return simulate_scan(seed, field=Field.JAWS)

    def simulate_degraded_scan(seed, degrade):
        image, labels, _ = simulate_plain_scan(seed)
        return *degrade(np.random.default_rng(seed), image, labels), labels

    yield "plain", map(simulate_plain_scan, seeds)
    for index, trait in enumerate((trait for trait in Trait if trait not in EDENTULOUS_TRAITS), 1):
        yield trait.value.replace("-", " "), (simulate_scan(SEEDS_PER_TRAIT * index + seed, trait) for seed in seeds)
    yield "whole head", (simulate_scan(seed, voxel_mm=HEAD_VOXEL_MM, field=Field.HEAD) for seed in seeds)
    for name, degrade in DEGRADATIONS.items():
        yield name, (simulate_degraded_scan(seed, degrade) for seed in seeds)


def print_row(metrics):
    percentages = (f"{fraction or 0:.1%}" for fraction in (metrics.recall, metrics.identification_accuracy))
    cells = [metrics.group, metrics.tooth_count, metrics.false_positive_count, *percentages]
    print(f"| {' | '.join(map(str, cells))} | {metrics.dice or 0:.3f} | {metrics.assd_mm or 0:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("anatomy", type=Path)
    parser.add_argument("--model", default="cascade")
    parser.add_argument("--count", type=int, default=4, help="scans per case")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    simulator = Simulator(load_anatomy(options.anatomy), HELD_OUT, excluded_traits=tuple(Trait))
    all_matches = []
    print("| Case | Teeth | False positives | Recall | Identification | Dice | ASSD, mm |")
    print("|---|---|---|---|---|---|---|")
    for name, scans in iter_stress_cases(simulator, range(options.seed, options.seed + options.count)):
        matches = [match for scan in scans for match in score_scan(name, *scan, options.model)]
        print_row(replace(summarise_all_teeth(matches), group=name))
        all_matches += matches
    for name, labels in LABEL_GROUPS.items():
        print_row(summarise_matches(f"the {name} alone", [match for match in all_matches if match.label in labels]))
    print(f"\n{format_metrics(summarise_all_teeth(all_matches))}")


if __name__ == "__main__":
    main()
