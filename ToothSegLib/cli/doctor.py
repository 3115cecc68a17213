"""Check the installation, and print a remedy for every failed check."""

import platform
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from importlib import import_module

from ..errors import ToothSegError
from ..io.model_manifest import DEFAULT_MODEL, find_model, list_bundled_models, validate_weights
from ..version import VERSION

# The pip package of every module to import.
PACKAGES = {
    "numpy": "numpy",
    "scipy.ndimage": "scipy",
    "PIL.Image": "pillow",
    "SimpleITK": "SimpleITK",
    "vtkmodules.vtkFiltersCore": "vtk",
    "torch": "torch",
    "safetensors": "safetensors",
    "pydicom": "pydicom",
    "highdicom": "highdicom",
    "monai.networks": "monai",
    "einops": "einops",
    "tqdm": "tqdm",
}
REINSTALL_ADVICE = "Run: pip install --force-reinstall"
GPU_ADVICE = "Update the driver, and install the PyTorch build for this GPU. Until then the CPU is used"


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the options of `toothseg doctor`."""
    parser.add_argument("--model", metavar="DIR", help="check this model too")


def run_command(options: Namespace) -> None:
    """Print one line per check, and raise `ToothSegError` if any fails."""
    print(f"ToothSeg {VERSION}, Python {platform.python_version()}, {platform.system()} {platform.machine()}")
    checks: list[tuple[str, Callable[[], str], str]] = [
        *((name, partial(_get_version, module), f"{REINSTALL_ADVICE} {name}") for module, name in PACKAGES.items()),
        ("CPU", _check_cpu, f"{REINSTALL_ADVICE} torch"),
        ("GPU", _check_gpu, GPU_ADVICE),
        *(
            (f"model {name}", partial(_check_model, name), "Install ToothSeg again")
            for name in list_bundled_models() or [DEFAULT_MODEL]
        ),
    ]
    if options.model:
        checks.append(("your model", partial(_check_model, options.model), "Copy it again, or train it again"))
    if failure_count := sum(not _run_check(*check) for check in checks):
        raise ToothSegError(f"{failure_count} of {len(checks)} checks failed.")
    print("All is well.")


def _run_check(subject: str, check: Callable[[], str], advice: str) -> bool:
    # A broken library can raise any exception.
    try:
        print(f"ok     {subject}: {check()}")
    except Exception as error:
        print(f"FAULT  {subject}: {str(error).strip() or type(error).__name__}\n       {advice}")
        return False
    return True


def _get_version(module: str) -> str:
    if module.startswith("monai"):
        from .. import monai_compatibility  # noqa: F401

    import_module(module)
    return str(import_module(module.split(".")[0]).__version__)


def _check_cpu() -> str:
    import torch

    from ..inference.device import CPU, probe_device, use_mixed_precision

    if cause := probe_device("cpu"):
        raise ToothSegError(f"A test convolution failed: {cause}.")
    with use_mixed_precision(CPU):
        precision = (torch.ones(1, 1) @ torch.ones(1, 1)).dtype
    return f"convolves, with {torch.get_num_threads()} threads, in {str(precision).removeprefix('torch.')}"


def _check_gpu() -> str:
    import torch

    from ..inference.device import choose_device

    choice = choose_device("auto")
    if choice.note:
        raise ToothSegError(choice.note)
    if choice.device.type == "cpu":
        return f"none{'' if torch.version.cuda else ' that this build of PyTorch can use'}, and none is needed"
    return f"{torch.cuda.get_device_name()} convolves"


def _check_model(name_or_directory: str) -> str:
    validate_weights(find_model(name_or_directory))
    from ..inference.models import load_model

    return f"loads, its checksums match, and its digest is {load_model(name_or_directory, 'cpu').digest}"
