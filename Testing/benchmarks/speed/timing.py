"""Timers and peak memory. The main process imports no large library, because a child inherits its peak."""

import os
import pkgutil
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median

RUN_COUNT = 3
GB_PER_KB = 1024 / 1e9


def time_call(function):
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def time_warm_call(function, run_count=RUN_COUNT):
    function()
    return median(time_call(function) for _ in range(run_count))


def time_command(*arguments, run_count=RUN_COUNT):
    """Run `toothseg` with `arguments`, and return the median seconds and the peak gigabytes."""
    times, peaks = zip(*(_time_command_once(arguments) for _ in range(run_count)), strict=True)
    return median(times), max(peaks)


def call_in_subprocess(name, *arguments):
    """Call this package's `module.function` in a fresh process. Return its result and its peak gigabytes."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_call_with_peak_memory, name, *arguments).result()


def _call_with_peak_memory(name, *arguments):
    result = pkgutil.resolve_name(f"{__package__}.{name}")(*arguments)
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * GB_PER_KB


def _time_command_once(arguments):
    command = [Path(sys.executable).with_name("toothseg"), *map(str, arguments)]
    start_time = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit(f"toothseg {arguments[0]} exited with status {os.waitstatus_to_exitcode(status)}")
    return time.perf_counter() - start_time, usage.ru_maxrss * GB_PER_KB
