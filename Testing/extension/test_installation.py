"""Installing the worker's packages. The fake desktop records pip's commands and runs none."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import slicer
from packaging.requirements import Requirement

from ToothSegLib.errors import ToothSegError
from ToothSegLib.scene import packages

ROOT = Path(__file__).resolve().parents[2]
PLATFORMS = [
    ("linux", "Linux", "x86_64"),
    ("win32", "Windows", "AMD64"),
    ("darwin", "Darwin", "x86_64"),
    ("darwin", "Darwin", "arm64"),
]


def set_platform(monkeypatch, system, machine):
    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setattr("platform.machine", lambda: machine)


@pytest.fixture
def commands(driver, small_scan_node):
    """The recorded commands of a Slicer without PyTorch and safetensors."""
    driver.desktop.package_versions = {"torch": None, "safetensors": None}
    yield driver.desktop.python_commands
    assert not driver.panel.runner.isInstalling


def complete_commands(commands):
    """Let every command succeed, including those that start meanwhile."""
    for command in commands:
        command.complete(0)


@pytest.mark.parametrize(("sys_platform", "system", "machine"), PLATFORMS)
def test_torch_requirement_equals_constraints(sys_platform, system, machine, monkeypatch):
    set_platform(monkeypatch, system, machine)
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    constraints = [Requirement(line) for line in lines if line.startswith("torch")]
    environment = {"sys_platform": sys_platform, "platform_machine": machine}
    (expected,) = [constraint.specifier for constraint in constraints if constraint.marker.evaluate(environment)]
    assert Requirement(packages.getTorchRequirement()).specifier == expected


@pytest.mark.parametrize(("version", "is_missing"), [("2.16.0+cpu", False), ("2.13.0", True), ("2.17.0", True)])
def test_untested_torch_counts_as_missing(driver, version, is_missing):
    driver.desktop.package_versions = {"torch": version}
    assert packages.listMissingRequirements("cascade") == [packages.TORCH_REQUIREMENT] * is_missing


def test_monai_is_required_by_unetr_only(driver):
    driver.desktop.package_versions = {"monai": None}
    assert packages.listMissingRequirements("cascade") == []
    assert [Requirement(text).name for text in packages.listMissingRequirements("unetr")] == ["monai"]


def test_declining_installs_nothing(driver, commands):
    driver.desktop.confirm_result = False
    driver.click_button(driver.ui.segmentButton)
    assert "cannot run without" in driver.ui.runMessage.text
    assert "This replaces PyTorch" in driver.desktop.questions[0]
    assert (commands, driver.panel.runner.isBusy) == ([], False)


def test_installation_is_asynchronous_and_starts_once(driver, commands, capsys):
    driver.click_button(driver.ui.segmentButton)
    assert (driver.panel.runner.isBusy, driver.ui.segmentButton.enabled) == (True, False)
    driver.ui.segmentButton.click()
    driver.click_button(driver.ui.demoButton)
    assert (len(driver.desktop.questions), len(commands)) == (1, 1)
    commands[0].log("Collecting torch")
    assert driver.ui.runMessage.text == "Collecting torch"
    assert "Collecting torch" in capsys.readouterr().out

    driver.desktop.package_versions = {}
    complete_commands(commands)
    assert [command.module for command in commands] == ["pip", "light_the_torch", "pip"]
    assert not any(command.blocking for command in commands)
    for command in commands[1:]:
        assert {packages.TORCH_REQUIREMENT, f"numpy=={np.__version__}"} <= set(command.arguments)
    assert driver.ui.segmentButton.text == "Cancel"
    driver.click_button(driver.ui.segmentButton)


def test_closing_the_scene_drops_the_job_but_not_the_installation(driver, commands):
    driver.click_button(driver.ui.segmentButton)
    slicer.mrmlScene.Clear()
    assert driver.panel.runner.isBusy
    driver.desktop.package_versions = {}
    complete_commands(commands)
    assert not driver.panel.runner.isBusy


def test_intel_mac_keeps_slicers_numpy(driver, commands, monkeypatch):
    set_platform(monkeypatch, "Darwin", "x86_64")
    driver.click_button(driver.ui.segmentButton)
    complete_commands(commands)
    *shared_commands, private_command = commands
    assert {command.module for command in commands} == {"pip"}
    for command in shared_commands:
        assert {"torch==2.2.2", f"numpy=={np.__version__}"} <= set(command.arguments)
    assert private_command.arguments[1] == "numpy==1.26.4"
    assert private_command.arguments[-2:] == ["--target", str(packages.getPrivatePackageDirectory())]
    assert "did not install" in driver.ui.runMessage.text


def test_failed_command_stops_the_installation(driver, commands):
    driver.click_button(driver.ui.segmentButton)
    commands[0].complete(1)
    assert driver.ui.runMessage.text.startswith("The packages could not be installed")
    assert (len(commands), driver.panel.runner.isBusy) == (1, False)


def test_testing_mode_installs_nothing(driver, commands):
    driver.desktop.is_testing = True
    driver.click_button(driver.ui.segmentButton)
    assert commands == []


def test_logic_installs_only_on_request(driver, commands, small_scan_node):
    with pytest.raises(ToothSegError, match="installPackages"):
        driver.panel.logic.segmentScan(small_scan_node)
    assert commands == []
    with pytest.raises(ToothSegError, match="did not install"):
        driver.panel.logic.installPackages()
    assert [command.blocking for command in commands] == [True] * 3


def test_slicers_process_imports_neither_torch_nor_monai():
    script = (
        "import sys; from fakes.panel_driver import PanelDriver; PanelDriver();"
        "from ToothSegLib.scene.packages import listMissingRequirements; listMissingRequirements('unetr');"
        "import ToothSegLib.io.result_reader; print({'torch', 'monai'} & sys.modules.keys())"
    )
    output = subprocess.run(
        [sys.executable, "-c", f"import sys; sys.path.insert(0, {str(ROOT)!r});{script}"],
        cwd=ROOT / "Testing",
        capture_output=True,
        text=True,
    )
    assert output.stdout.strip() == "set()"
