"""Simulate CBCT-like scans with exact labels."""

from argparse import ArgumentParser, Namespace
from typing import Any

from ..errors import ToothSegError
from ..imaging.field import Field
from ..simulation.traits import Trait
from .arguments import add_anatomy_argument, add_output_argument, add_overwrite_argument, parse_non_negative_int

MIN_VOXEL_MM = {Field.TEETH: 0.15, Field.JAWS: 0.2, Field.HEAD: 0.45}
MAX_VOXEL_MM = 3


def add_arguments(parser: ArgumentParser) -> None:
    """Add the subcommand's arguments."""
    add_output_argument(parser, "the directory for images/SEED.nii.gz and labels/SEED.nii.gz")
    add_overwrite_argument(parser)
    add_anatomy_argument(parser)
    parser.add_argument("--patients", nargs="+", metavar="NAME", help="use only these patients of the anatomy")
    parser.add_argument(
        "--count", type=parse_non_negative_int, default=1, help="the number of scans; default: %(default)s"
    )
    parser.add_argument(
        "--seed", type=parse_non_negative_int, default=0, help="the first scan's seed; default: %(default)s"
    )
    parser.add_argument("--voxel", type=float, default=0.3, metavar="MM", help="default: %(default)s")
    parser.add_argument(
        "--field", choices=[field.value for field in Field], default="jaws", help="default: %(default)s"
    )
    trait_options: dict[str, Any] = {
        "nargs": "+",
        "default": [],
        "choices": [trait.value for trait in Trait],
        "metavar": "TRAIT",
    }
    parser.add_argument(
        "--with", dest="required_traits", help="give every scan these traits: %(choices)s", **trait_options
    )
    parser.add_argument("--without", dest="excluded_traits", help="give no scan these traits", **trait_options)


def run_command(options: Namespace) -> None:
    """Write each scan together with its labels."""
    from tqdm import trange

    from ..io.anatomy import load_anatomy
    from ..io.nifti_writer import write_compressed_nifti
    from ..io.staging import stage_files
    from ..simulation.simulator import Simulator

    field = Field(options.field)
    if not MIN_VOXEL_MM[field] <= options.voxel <= MAX_VOXEL_MM:
        raise ToothSegError(f"For this field, --voxel must be from {MIN_VOXEL_MM[field]} to {MAX_VOXEL_MM} mm.")
    required_traits = [Trait(name) for name in options.required_traits]
    excluded_traits = [Trait(name) for name in options.excluded_traits]
    simulator = Simulator(load_anatomy(options.anatomy), options.patients, required_traits, excluded_traits)
    for seed in trange(options.seed, options.seed + options.count, unit="scan"):
        with stage_files(options.out, overwrite=options.overwrite) as staging_directory:
            for subdirectory, volume in zip(
                ("images", "labels"), simulator.simulate_scan(seed, options.voxel, field), strict=True
            ):
                (staging_directory / subdirectory).mkdir()
                write_compressed_nifti(volume, staging_directory / subdirectory / f"{seed:05}.nii.gz")
    print(f"The scans and their labels are in {options.out}.")
