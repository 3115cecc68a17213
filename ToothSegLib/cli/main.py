"""The `toothseg` command. Each subcommand imports what it needs only when it runs, so that help is instant."""

import argparse
import gc
import logging
import signal
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NoReturn

from ..errors import ToothSegError, translate_memory_errors
from ..io.console import format_anonymous_traceback, log_to_stderr
from ..version import SOFTWARE, VERSION
from . import batch, check_data, demo, doctor, evaluate, export, pack_anatomy, pretrain, segment, simulate, train

COMMANDS = {
    "segment": segment,
    "export": export,
    "batch": batch,
    "demo": demo,
    "doctor": doctor,
    "simulate": simulate,
    "check-data": check_data,
    "pretrain": pretrain,
    "train": train,
    "evaluate": evaluate,
    "pack-anatomy": pack_anatomy,
}
INTERRUPTED_STATUS = 130
# The catchable signals that end a process by default. Each platform has a subset.
TERMINATION_SIGNAL_NAMES = (
    *("SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK", "SIGUSR1", "SIGUSR2"),
    *("SIGALRM", "SIGVTALRM", "SIGPROF", "SIGXCPU", "SIGPWR"),
)
GC_THRESHOLD = 500_000

logger = logging.getLogger(__name__)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand, and return the exit status."""
    options = _create_parser().parse_args(argv)
    with log_to_stderr() if options.verbose else nullcontext():
        logger.info("%s %s, command %s", SOFTWARE, VERSION, options.command)
        try:
            with translate_memory_errors():
                COMMANDS[options.command].run_command(options)
        except (ToothSegError, OSError) as error:
            logger.debug("The command failed with %s", format_anonymous_traceback(error))
            print(f"toothseg: {error}", file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            return INTERRUPTED_STATUS
    return 0


def run_and_exit() -> None:
    """Run the command as the main program of a process."""
    # PyTorch creates many long-lived objects. Skipping their collection at import and at exit is faster.
    gc.set_threshold(GC_THRESHOLD)
    for signal_number in _list_termination_signals():
        # A signal that the caller ignores, as nohup does, stays ignored.
        if signal.getsignal(signal_number) is signal.SIG_DFL:
            signal.signal(signal_number, _interrupt_once)
    status = main()
    gc.freeze()
    sys.exit(status)


def _create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("toothseg", description="Segment and number the teeth in a cone-beam CT.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {VERSION}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.add_arguments(subparser)
        subparser.add_argument("--verbose", action="store_true", help="print a log, which has no patient data")
    return parser


def _list_termination_signals() -> list[signal.Signals]:
    return [signal_number for signal_number in signal.Signals if signal_number.name in TERMINATION_SIGNAL_NAMES]


def _interrupt_once(*_: object) -> NoReturn:
    """Unwind the stack, deleting temporary files. Later signals are ignored, since a terminal repeats SIGHUP."""
    for signal_number in _list_termination_signals():
        signal.signal(signal_number, signal.SIG_IGN)
    raise KeyboardInterrupt
