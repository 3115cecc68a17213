"""The device and the precision in which networks run."""

import logging
import warnings
from dataclasses import dataclass

import torch

from ..errors import ToothSegError

DEVICE_NAMES = ("auto", "cpu", "cuda")
MIN_BFLOAT16_CUDA_CAPABILITY = 8
CPU = torch.device("cpu")

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class DeviceChoice:
    """A device, and the policy for its failure.

    Attributes:
        allows_fallback: Whether the CPU may replace a GPU that fails.
        note: Why the CPU replaced the GPU, if it did.
    """

    device: torch.device
    allows_fallback: bool = False
    note: str | None = None

    def fall_back(self, cause: str) -> "DeviceChoice":
        """Return the CPU with a note that gives `cause`, or raise `ToothSegError` if that is not allowed."""
        if not self.allows_fallback:
            raise ToothSegError(f"The CUDA GPU cannot be used ({cause}), so choose the device cpu or auto.")
        _logger.info("Falling back to the CPU: %s", cause)
        return DeviceChoice(CPU, note=f"The GPU failed ({cause}), so the CPU was used.")


def choose_device(requested_device: str = "auto") -> DeviceChoice:
    """Choose CUDA if a test convolution runs on it. Only "auto" falls back to the CPU."""
    if requested_device not in DEVICE_NAMES:
        raise ToothSegError(f"The device must be auto, cpu or cuda, not '{requested_device}'.")
    if requested_device == "cpu":
        return DeviceChoice(CPU)
    choice = DeviceChoice(torch.device("cuda"), allows_fallback=requested_device == "auto")
    # PyTorch reports a faulty or outdated driver only as a warning.
    with warnings.catch_warnings(record=True) as driver_warnings:
        warnings.simplefilter("always")
        is_available = torch.cuda.is_available()
    if is_available:
        cause = probe_device("cuda")
    elif driver_warnings:
        cause = describe_error(driver_warnings[0].message)
    elif choice.allows_fallback:
        return DeviceChoice(CPU)
    else:
        cause = "PyTorch finds no GPU" if torch.version.cuda else "this build of PyTorch has no CUDA support"
    return choice.fall_back(cause) if cause else choice


def probe_device(device: str) -> str | None:
    """Return why a test convolution fails, if it does. A build without kernels for a GPU still calls it available."""
    try:
        ones = torch.ones(1, 1, 3, 3, 3, device=device)
        return None if torch.conv3d(ones, ones).item() == ones.numel() else "a test convolution gave a wrong result"
    except RuntimeError as error:
        return describe_error(error)


def describe_error(error: Exception | str) -> str:
    """Return the first sentence of one of PyTorch's messages, which continue with debugging advice."""
    return str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".") or type(error).__name__


def use_mixed_precision(device: torch.device) -> torch.autocast:
    """Return a context for bfloat16 if the hardware has it. Emulation is many times slower than float32."""
    if device.type == "cuda":
        has_bfloat16 = torch.cuda.get_device_capability()[0] >= MIN_BFLOAT16_CUDA_CAPABILITY
        # PyTorch 2.9 takes three times the memory for a 3D convolution in bfloat16.
        if has_bfloat16 and not torch.__version__.startswith("2.9."):
            return torch.autocast("cuda", torch.bfloat16)
        return torch.autocast("cuda", enabled=False)
    # PyTorch 2.2 lacks this query.
    return torch.autocast("cpu", torch.bfloat16, getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())
