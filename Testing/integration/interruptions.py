"""Exports in child processes that are killed or run simultaneously."""

import multiprocessing
import os
import resource
import shutil
import signal
import sys
from dataclasses import replace
from itertools import count

import pytest
from sample_results import RESULT, export_sample

from ToothSegLib import Grid, ToothSegError
from ToothSegLib.io.transaction import lock_for_reading

# Every operation that can change a directory raises one of these audit events first.
FILE_EVENTS = ("open", "os.rename", "os.link", "os.remove", "os.rmdir", "os.mkdir")
FILE_SIZE_LIMIT = 8000
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload([__name__])


def run_until_killed(step, function, *arguments):
    """Call `function` in a process that gets SIGKILL before its file operation `step`. Return whether it did."""
    process = PROCESSES.Process(target=_call_with_kill, args=(step, function, arguments))
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return bool(process.exitcode)


def recover_directory(directory):
    with lock_for_reading(directory):
        pass


def export_simultaneously(results, directory):
    """Return the exit statuses of one process per result, all released at the same moment."""
    barrier = PROCESSES.Barrier(len(results))
    processes = [PROCESSES.Process(target=_export_after, args=(barrier, result, directory)) for result in results]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


def export_with_size_limit(directory, file_format):
    """Expect an error when writes fail past a size that only the format's file exceeds."""
    result = replace(RESULT, structures=RESULT.structures[:1], grid=Grid.from_centre(0, (200, 200, 200), 0.25))
    resource.setrlimit(resource.RLIMIT_FSIZE, (FILE_SIZE_LIMIT, FILE_SIZE_LIMIT))
    export_sample(result, directory.with_name("control"), ["csv"])
    shutil.rmtree(directory.with_name("control"))
    with pytest.raises(ToothSegError, match="Cannot write"):
        export_sample(result, directory, [file_format])


def _export_after(barrier, result, directory):
    barrier.wait()
    export_sample(result, directory)


def _call_with_kill(step, function, arguments):
    steps = count()

    def kill_at_step(event, event_arguments):
        is_read = event == "open" and not event_arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if event in FILE_EVENTS and not is_read and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.dont_write_bytecode = True
    sys.addaudithook(kill_at_step)
    function(*arguments)
