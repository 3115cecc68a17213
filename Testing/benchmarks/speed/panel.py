"""Timings of the panel's actions, on Slicer's real scene. Drawing is not included."""

from functools import partial

import slicer
from fakes.panel_driver import PanelDriver

from .timing import time_call


def time_actions(output_directory):
    # The module puts its library on the path.
    driver = PanelDriver()
    seconds_by_action = {}
    export_directory = output_directory / "panel"
    from ToothSegLib import segment
    from ToothSegLib.scene.coordinates import getScanVolume

    ui = driver.ui

    def time_action(name, action):
        seconds_by_action[name] = time_call(lambda: (action(), driver.process_events()))

    driver.click_button(ui.demoButton)
    driver.wait_until()
    scan = ui.scanSelector.currentNode()
    time_action("Segment, from the click to 3D surfaces", lambda: driver.segment_scan(scan))
    result = segment(getScanVolume(scan))
    time_action(
        "Of which, result to 3D surfaces",
        lambda: driver.open_result(scan, result),
    )
    time_action("Select a tooth", lambda: driver.select_teeth(36))
    driver.choose_item(ui.numberComboBox, "35")
    time_action("Renumber", lambda: driver.click_button(ui.renumberButton))
    time_action("Undo", lambda: driver.click_button(ui.undoButton))
    time_action("Swap left and right", lambda: driver.click_button(ui.swapButton))
    driver.click_button(ui.undoButton)
    driver.select_teeth(36, 37)
    time_action("Merge two molars", lambda: driver.click_button(ui.mergeButton))
    time_action("Split them", lambda: driver.click_button(ui.splitButton))
    driver.select_teeth(16)
    centre = driver.teeth[16].centre_mm
    time_action("Delete", lambda: driver.click_button(ui.deleteButton))
    driver.select_teeth(15)
    time_action("Shift", lambda: driver.click_button(ui.shiftRightButton))
    driver.click_button(ui.undoButton)
    time_action("Add by click", lambda: driver.add_tooth_by_click(centre))
    assert len(driver.teeth) == 32
    time_action("Export", lambda: driver.export_result(export_directory))
    ui.offsetSpinBox.value = 0.3
    time_action("Export with a 0.3 mm offset", lambda: driver.export_result(export_directory))
    driver.widget.cleanup()
    return seconds_by_action


def time_scan(path, output_directory):
    """The first click starts the worker."""
    driver = PanelDriver()
    node = slicer.modules.volumes.logic().AddArchetypeVolume(str(path), "Scan", 0)
    segment_seconds = [time_call(partial(driver.segment_scan, node)) for _ in range(2)]
    assert driver.ui.runMessage.text.startswith(("Segmented", "No teeth")), driver.ui.runMessage.text
    export_seconds = time_call(partial(driver.export_result, output_directory / "panel")) if driver.teeth else ""
    driver.widget.cleanup()
    return path.name, *segment_seconds, export_seconds
