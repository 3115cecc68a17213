"""Pre-train UNETR's encoder on scans without labels. Run the same command again to resume."""

import shlex
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import ToothSegError
from .arguments import add_output_argument, parse_non_negative_int
from .check_data import validate_cases
from .training_runs import add_training_arguments, get_common_config_fields, run_training

if TYPE_CHECKING:
    from ..core.volume import Volume
    from ..training.config import RealData


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the options of `toothseg pretrain`."""
    parser.add_argument("scans", type=Path, nargs="?", help="a directory of scans; default: simulate them")
    add_output_argument(parser, "the directory for the encoder and its checkpoints")
    loss = parser.add_mutually_exclusive_group()
    loss.add_argument("--loss-weight", type=_parse_weight, help="of DEMAE's loss on embeddings; default: 1")
    loss.add_argument("--mae", action="store_const", dest="loss_weight", const=0, help="plain MAE: voxels only")
    parser.add_argument("--mask-ratio", type=float, help="the fraction of patches to mask; default: 0.25")
    parser.add_argument("--epochs", type=parse_non_negative_int, default=100, help="default: %(default)s")
    parser.add_argument(
        "--preview",
        type=Path,
        metavar="FILE",
        help="write a PNG of part of a scan and its reconstruction; default: OUT/reconstruction.png if simulated",
    )
    add_training_arguments(parser)


def run_command(options: Namespace) -> None:
    """Pre-train the encoder, and print the next command."""
    from ..training.initialisation import initialise_randomly
    from ..training.model_directory import PREVIEW_FILE, ModelDirectory
    from ..training.pretraining import PretrainingConfig, render_preview

    default_preview_path = options.out / PREVIEW_FILE
    # A model directory is meant for sharing, so by default it gets no image of a patient.
    preview_path = options.preview or (None if options.scans else default_preview_path)
    if options.preview and not (options.preview.parent.is_dir() or options.preview.parent == options.out):
        raise ToothSegError(f"Cannot write {options.preview}, because its directory does not exist.")
    ledger = ModelDirectory(options.out).ledger
    ledger.validate_replaceable([options.preview] if options.preview else [])
    named_options = {"mask_ratio": options.mask_ratio, "embedding_weight": options.loss_weight}
    options.set = [*options.set, *((name, value) for name, value in named_options.items() if value is not None)]
    config = PretrainingConfig(
        initialisation=initialise_randomly("unetr"),
        real_data=_load_real_data(options.scans, options.device) if options.scans else None,
        step_counts={},
        epoch_count=options.epochs,
        **get_common_config_fields(options),
    )
    if run_training(config, options) is None:
        return
    if preview_path:
        ledger.write_file(preview_path, render_preview(config, options.out))
        print(f"See {preview_path}.", end=" ")
    if options.scans and default_preview_path.exists():
        print(f"{default_preview_path} may show a patient, so delete it before sharing the encoder.", end=" ")
    print(f"Next: toothseg train -o MODEL --from {shlex.quote(str(options.out))}")


def _load_real_data(directory: Path, device: str) -> "RealData":
    from ..io.datasets import find_scans
    from ..training.config import RealData

    paths = find_scans(directory)
    checksum = validate_cases([partial(_read_unlabelled_case, path) for path in paths])
    return RealData([partial(_read_model_labelled_case, path, device) for path in paths], (), 1.0, {}, checksum)


def _read_unlabelled_case(path: Path) -> list["Volume"]:
    from ..io.scans import read_scan

    return [read_scan(path)]


def _read_model_labelled_case(path: Path, device: str) -> tuple["Volume", "Volume"]:
    """Add the default model's labels, which position the windows and normalise the image but are not targets."""
    from ..api import segment
    from ..geometry.rasterise import create_label_map
    from ..io.scans import read_scan

    scan = read_scan(path)
    result = segment(scan, device=device, trust_header=True)
    if result.note:
        print(result.note, file=sys.stderr)
    return scan, create_label_map(result.teeth, scan.grid)


def _parse_weight(text: str) -> float:
    if not 0 <= float(text) < float("inf"):
        raise ArgumentTypeError(f"must be finite and not negative, not {text}")
    return float(text)
