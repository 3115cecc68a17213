"""The options and the progress display that `train` and `pretrain` have in common."""

import json
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .arguments import add_anatomy_argument, add_device_argument, parse_non_negative_int, require_train_extra

if TYPE_CHECKING:
    from ..training.config import TrainingConfig
    from ..training.loop import StepCallback

# The weight of the latest step in the displayed moving average.
LOSS_SMOOTHING = 0.02


def add_training_arguments(parser: ArgumentParser) -> None:
    """Declare the common options."""
    parser.add_argument(
        "--set", nargs="+", type=_parse_setting, default=[], metavar="NAME=VALUE", help="e.g. preset=paper"
    )
    add_anatomy_argument(parser)
    parser.add_argument("--hold-out", nargs="+", default=[], metavar="NAME", help="anatomy to keep for testing")
    parser.add_argument(
        "--accumulate", type=parse_non_negative_int, metavar="N", help="batches per step; default: the preset's"
    )
    parser.add_argument("--tensorboard", action="store_true", help="write curves to OUT/curves")
    parser.add_argument("--seed", type=parse_non_negative_int, default=0, help="default: %(default)s")
    add_device_argument(parser)


def get_common_config_fields(options: Namespace) -> dict[str, Any]:
    """Return the `TrainingConfig` fields that the common options determine."""
    from ..io.anatomy import load_anatomy

    return {
        "options": dict(options.set),
        "anatomy": load_anatomy(options.anatomy),
        "held_out": options.hold_out,
        "accumulation_count": options.accumulate,
        "seed": options.seed,
    }


def run_training(
    config: "TrainingConfig", options: Namespace, selected_stages: Sequence[str] | None = None
) -> list[str] | None:
    """Train with a progress bar. Return the stages that have no weights yet, or None if this is no main process."""
    from ..training import distributed
    from ..training.model_training import train_model

    with distributed.join_process_group(options.device) as device_choice:
        is_main = distributed.is_main_process()
        if device_choice.note:
            print(device_choice.note, file=sys.stderr)
        curve_directory = options.out / "curves" if options.tensorboard and is_main else None
        open_reporter = partial(_open_reporter, is_main, curve_directory)
        pending_stages = train_model(config, options.out, selected_stages, device_choice.device, open_reporter)
    if not is_main:
        return None
    print(f"Trained on the {'GPU' if device_choice.device.type == 'cuda' else 'CPU'}.", end=" ")
    return pending_stages


def _parse_setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name, value if value.isidentifier() and value not in ("true", "false", "null") else json.loads(value)
    except ValueError:
        raise ArgumentTypeError(f"expected NAME=VALUE with a word or a JSON value, not '{text}'") from None


@contextmanager
def _open_reporter(
    is_visible: bool, curve_directory: Path | None, stage: str, step_count: int
) -> Iterator["StepCallback"]:
    from tqdm import tqdm

    with ExitStack() as stack:
        bar = stack.enter_context(
            tqdm(desc=stage, total=step_count, unit="step", mininterval=1, disable=not is_visible)
        )
        if curve_directory:
            with require_train_extra():
                from torch.utils.tensorboard import SummaryWriter
            writer = stack.enter_context(SummaryWriter(curve_directory))
        averages: dict[str, float] = {}

        def report_step(step: int, losses: dict[str, float]) -> None:
            for name, loss in losses.items():
                weight = 1 if name == "validation" else LOSS_SMOOTHING
                averages[name] = (1 - weight) * averages.get(name, loss) + weight * loss
                if curve_directory:
                    writer.add_scalar(f"{stage}/{name}", loss, step)
            bar.set_postfix(averages, refresh=False)
            bar.update(step - bar.n)

        yield report_step
