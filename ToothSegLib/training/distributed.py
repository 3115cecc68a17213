"""The process group of a run under `torchrun`. In a single process, these functions do nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist

from ..inference.device import DeviceChoice, choose_device


@contextmanager
def join_process_group(requested_device: str) -> Iterator[DeviceChoice]:
    """Yield this process's device, as a member of the group that `torchrun` started, if any."""
    if "WORLD_SIZE" not in os.environ:
        yield choose_device(requested_device)
        return
    if requested_device != "cpu" and torch.cuda.device_count():
        # A process that fell back to the CPU could not communicate with those on GPUs.
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        requested_device = "cuda"
    choice = choose_device(requested_device)
    dist.init_process_group("nccl" if choice.device.type == "cuda" and dist.is_nccl_available() else "gloo")
    try:
        yield choice
    finally:
        dist.destroy_process_group()


def get_rank() -> int:
    """Return this process's index in the group."""
    return dist.get_rank() if dist.is_initialized() else 0


def is_main_process() -> bool:
    """Return whether this process writes the files and the messages."""
    return get_rank() == 0


def wait_for_processes() -> None:
    """Block until every process has reached this call."""
    if dist.is_initialized():
        dist.barrier()
