"""Starts the fake desktop, which `ToothSegLib.scene` needs at import, and provides a small synthetic case."""

import pytest
from fakes.desktop import get_desktop

get_desktop()


@pytest.fixture
def small_scan_node(driver):
    from synthetic_case import SCAN

    from ToothSegLib.scene.coordinates import addVolumeNode

    return addVolumeNode(SCAN, "Patient A")


@pytest.fixture
def small_case(driver, small_scan_node):
    """The panel's driver, with three spherical teeth open."""
    from synthetic_case import TEETH_RESULT

    driver.open_result(small_scan_node, TEETH_RESULT)
    return driver


@pytest.fixture
def layered_case(driver, small_scan_node):
    """The panel's driver, with teeth, their pulps, a mandible and a canal open."""
    from synthetic_case import LAYERED_RESULT

    driver.open_result(small_scan_node, LAYERED_RESULT)
    return driver
