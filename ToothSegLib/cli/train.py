"""Train or fine-tune a model, on simulated scans and on yours. Run the same command again to resume."""

import shlex
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import ToothSegError
from ..inference.registry import ENGINES
from .arguments import add_label_options, add_output_argument, parse_non_negative_int, require_train_extra
from .check_data import validate_cases
from .training_runs import add_training_arguments, get_common_config_fields, run_training

if TYPE_CHECKING:
    from ..training.config import RealData
    from ..training.initialisation import WeightInitialisation

DEFAULT_REAL_FRACTION = 0.6


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the options of `toothseg train`."""
    add_output_argument(parser, "the model directory, which also holds the checkpoints")
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--engine", default="cascade", choices=ENGINES, help="default: %(default)s")
    start.add_argument("--from", dest="start", metavar="MODEL", help="a model to fine-tune, or pretrain's output")
    start.add_argument(
        "--imagenet", nargs="?", const="", metavar="DIR", help="start unetr from a ViT-B; default: download Google's"
    )
    parser.add_argument("--data", type=Path, help="a directory of labelled scans")
    add_label_options(parser)
    parser.add_argument(
        "--real-share",
        dest="real_fraction",
        type=_parse_fraction,
        default=DEFAULT_REAL_FRACTION,
        metavar="FRACTION",
        help="the fraction of scans that come from --data; default: %(default)s",
    )
    parser.add_argument(
        "--steps", nargs="+", type=_parse_step_count, default=[], metavar="STAGE=N", help="e.g. refiner=500"
    )
    parser.add_argument("--only", nargs="+", metavar="STAGE", help="train only these stages")
    add_training_arguments(parser)


def run_command(options: Namespace) -> None:
    """Train the model, and print how to use it."""
    from ..training.config import TrainingConfig

    config = TrainingConfig(
        initialisation=_choose_initialisation(options),
        real_data=_load_real_data(options),
        step_counts=dict(options.steps),
        **get_common_config_fields(options),
    )
    pending_stages = run_training(config, options, options.only)
    if pending_stages:
        print(f"Still to train: {', '.join(pending_stages)}.")
    elif pending_stages is not None:
        print(f"Use it with --model {shlex.quote(str(options.out))}")


def _choose_initialisation(options: Namespace) -> "WeightInitialisation":
    from ..training.imagenet import HUB_NAME, WEIGHTS_FILE
    from ..training.initialisation import initialise_from_imagenet, initialise_from_model, initialise_randomly

    if options.imagenet is None:
        return initialise_from_model(options.start) if options.start else initialise_randomly(options.engine)
    if options.imagenet:
        path = Path(options.imagenet) / WEIGHTS_FILE
        if not path.is_file():
            raise ToothSegError(f"{options.imagenet} holds no {WEIGHTS_FILE}.")
        return initialise_from_imagenet(path)
    with require_train_extra():
        from huggingface_hub import hf_hub_download
    return initialise_from_imagenet(Path(hf_hub_download(HUB_NAME, WEIGHTS_FILE)))


def _load_real_data(options: Namespace) -> "RealData | None":
    if not options.data:
        if options.flip or options.scheme != "fdi":
            raise ToothSegError("--scheme and --flip describe your labelled scans, so name those with --data.")
        return None
    from ..io.datasets import find_cases, split_by_patient
    from ..training.config import Flags, RealData

    cases = find_cases(options.data, options.scheme, options.flip)
    training_cases, validation_cases = ([case.read_volumes for case in split] for split in split_by_patient(cases))
    checksum = validate_cases([case.read_volumes for case in cases])
    flags: Flags = {
        "--data": ["DATA"],
        "--scheme": [options.scheme],
        "--flip": options.flip,
        "--real-share": [options.real_fraction],
    }
    return RealData(training_cases, validation_cases, options.real_fraction, flags, checksum)


def _parse_step_count(text: str) -> tuple[str, int]:
    stage, separator, step_count = text.partition("=")
    if not separator:
        raise ArgumentTypeError(f"expected STAGE=N, not '{text}'")
    return stage, parse_non_negative_int(step_count)


def _parse_fraction(text: str) -> float:
    if not 0 < float(text) <= 1:
        raise ArgumentTypeError(f"must be above 0 and at most 1, not {text}")
    return float(text)
