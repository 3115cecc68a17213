"""Installing what the worker needs, without changing any package that Slicer comes with."""

import importlib.metadata
import os
import platform
import shutil
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import slicer
from slicer.i18n import tr as _
from slicer.packaging import pip_check

from ..errors import ToothSegError
from ..inference.registry import ENGINES
from ..io.model_manifest import find_model, read_manifest

# Equal to constraints.txt, which a test checks.
TORCH_REQUIREMENT = "torch>=2.16,<2.17"
INTEL_MAC_TORCH_REQUIREMENT = "torch==2.2.2"
SAFETENSORS_REQUIREMENT = "safetensors>=0.4"
# The installer of Slicer's PyTorch extension. It selects the PyTorch build for this computer's GPU.
LIGHT_THE_TORCH_REQUIREMENT = "light-the-torch>=0.8"
# PyTorch 2.2.2 cannot use Slicer's NumPy 2, so on an Intel Mac, or under Rosetta, the worker has a private NumPy.
INTEL_MAC_NUMPY_VERSION = "1.26.4"
INTEL_MAC_NUMPY_REQUIREMENT = f"numpy=={INTEL_MAC_NUMPY_VERSION}"
PINNED_PACKAGES = ("numpy", "scipy", "SimpleITK", "pillow")
REQUIRED_DISK_GB = 8
BYTES_PER_GB = 1e9


@dataclass(frozen=True)
class InstallCommand:
    """The arguments of one `slicer.util.executePythonModule` call."""

    module: str
    arguments: list[str]


def getPrivatePackageDirectory() -> Path:
    """Return the directory of the packages that only the worker imports."""
    return Path(slicer.app.slicerUserSettingsFilePath).parent / f"ToothSeg-python{platform.python_version()}"


def getTorchRequirement() -> str:
    """Return the PyTorch versions that are tested for this platform."""
    return INTEL_MAC_TORCH_REQUIREMENT if _isIntelMac() else TORCH_REQUIREMENT


def getInstalledVersion(package: str) -> str | None:
    """Return the version of a package in Slicer's Python, without importing it."""
    return next((distribution.version for distribution in importlib.metadata.distributions(name=package)), None)


def listMissingRequirements(model: str) -> list[str]:
    """Return the requirements of `model` that are not installed, or are installed at another version."""
    importlib.invalidate_caches()
    engineRequirements = ENGINES.get(read_manifest(find_model(model)).engine, {}).values()
    requirements = [getTorchRequirement(), SAFETENSORS_REQUIREMENT, *engineRequirements]
    missing = [requirement for requirement in requirements if not pip_check(requirement)]
    if _isIntelMac() and not (getPrivatePackageDirectory() / f"numpy-{INTEL_MAC_NUMPY_VERSION}.dist-info").is_dir():
        missing.append(INTEL_MAC_NUMPY_REQUIREMENT)
    return missing


def listInstallCommands(missing: list[str]) -> list[InstallCommand]:
    """Return the commands that install the result of `listMissingRequirements`, in order."""
    torch = getTorchRequirement()
    pins = [f"{name}=={version}" for name in PINNED_PACKAGES if (version := getInstalledVersion(name))]
    commands = []
    if torch in missing:
        # Another extension's torchvision works with one PyTorch release only, so it is updated too.
        arguments = ["install", torch, *(["torchvision"] if getInstalledVersion("torchvision") else []), *pins]
        if platform.system() == "Darwin":
            commands.append(InstallCommand("pip", arguments))
        else:
            commands.append(InstallCommand("pip", ["install", LIGHT_THE_TORCH_REQUIREMENT]))
            commands.append(InstallCommand("light_the_torch", arguments))
    if remaining := [requirement for requirement in missing if requirement not in (torch, INTEL_MAC_NUMPY_REQUIREMENT)]:
        commands.append(InstallCommand("pip", ["install", *remaining, torch, *pins]))
    if INTEL_MAC_NUMPY_REQUIREMENT in missing:
        target = ["--upgrade", "--target", str(getPrivatePackageDirectory())]
        commands.append(InstallCommand("pip", ["install", INTEL_MAC_NUMPY_REQUIREMENT, *target]))
    return commands


def validateInstallation(model: str) -> None:
    """Raise `ToothSegError` if the install commands succeeded but a requirement of `model` is still missing."""
    if missing := listMissingRequirements(model):
        message = _("Slicer did not install {requirements}. Restart Slicer and try again.")
        raise ToothSegError(message.format(requirements=", ".join(missing)))


def describeInstallFailure() -> str:
    """Return the message for a failed install command, with its most likely cause."""
    directory = sysconfig.get_path("purelib")
    if not os.access(directory, os.W_OK):
        return _(
            "The packages could not be installed, because Slicer's directory is read-only. "
            "Install Slicer in a directory that you can write to, and try again."
        )
    freeGb = shutil.disk_usage(directory).free / BYTES_PER_GB
    if freeGb < REQUIRED_DISK_GB:
        return _(
            "The packages could not be installed. The disk has {free:.1f} GB free and they need up to {required} GB, "
            "so free some space and try again."
        ).format(free=freeGb, required=REQUIRED_DISK_GB)
    return _(
        "The packages could not be installed. The download probably failed, so check the connection and any proxy, "
        "and try again. The Python console has pip's log."
    )


def _isIntelMac() -> bool:
    return platform.system() == "Darwin" and platform.machine() == "x86_64"
