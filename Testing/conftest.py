"""Fixtures and markers for every test."""

from pathlib import Path

import pytest
from hypothesis import settings

import ToothSegLib
from ToothSegLib.io.images import write_volume
from ToothSegLib.simulation.demo import simulate_demo_scan

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark every test of the scene or the panel, so that `Testing/run` selects it for the Slicer environment."""
    for item in items:
        if "panel_driver" in item.fixturenames or item.path.parent.name == "extension":
            item.add_marker("slicer")


@pytest.fixture(scope="session")
def demo():
    """A simulated scan and its exact labels."""
    return simulate_demo_scan()


@pytest.fixture(scope="session")
def demo_path(demo, tmp_path_factory):
    path = tmp_path_factory.mktemp("scan") / "demo.nii.gz"
    write_volume(demo[0], path)
    return path


@pytest.fixture(scope="session")
def demo_output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("result")


@pytest.fixture(scope="session")
def demo_result(demo_path, demo_output_directory):
    """The bundled model's result, whose files are in `demo_output_directory`."""
    return ToothSegLib.segment(demo_path, demo_output_directory, device="cpu")


@pytest.fixture(scope="session")
def shared_directory():
    directory = Path(__file__).resolve().parents[2] / "shared"
    if not directory.is_dir():
        pytest.skip("the real scans and anatomy are not beside this clone")
    return directory


@pytest.fixture(scope="session")
def panel_driver():
    from fakes.panel_driver import PanelDriver

    driver = PanelDriver()
    yield driver
    driver.widget.cleanup()


@pytest.fixture
def driver(panel_driver, caplog):
    """The panel's driver, with an empty scene, default settings and a worker that persists between tests."""
    import slicer

    panel_driver.desktop.reset_state()
    slicer.mrmlScene.Clear()
    panel_driver.widget.enter()
    panel_driver.ui.isolateCheckBox.checked = False
    panel_driver.ui.alignCheckBox.checked = False
    panel_driver.choose_item(panel_driver.ui.notationComboBox, "FDI")
    yield panel_driver
    # The panel catches every exception, so an unexpected one reaches only its log.
    assert [record.message for record in caplog.get_records("call") if record.message.startswith("Unexpected")] == []


@pytest.fixture
def demo_scan_node(driver, demo):
    """The demo scan, in the scene."""
    from ToothSegLib.scene.coordinates import addVolumeNode

    return addVolumeNode(demo[0], "Demo")


@pytest.fixture
def driver_with_result(driver, demo_scan_node, demo_result):
    """The panel's driver, with the demo's teeth open."""
    driver.open_result(demo_scan_node, demo_result)
    return driver
