"""Render the docs' images from the demo scan. Slicer renders the views; the panel uses fake widgets."""

import tempfile
from pathlib import Path

import slicer
import vtk
from fakes.panel_driver import PanelDriver
from PIL import Image, ImageQt
from vtkmodules.util.numpy_support import vtk_to_numpy

OUTPUT_DIRECTORY = Path(__file__).parents[2] / "docs" / "pictures"
PANEL_WIDTH = 500
HEIGHT = 640
VIEW_WIDTH = 560
VIEW_3D_HEIGHT = 380
SLICE_FIELD_OF_VIEW_MM = 75
SECTIONS = ("run", "check", "correct", "paint", "export")


class OffscreenView:
    """An off-screen window, drawn by Slicer's displayable managers."""

    def __init__(self, logic, node, factory, managers, size, background_actor=None):
        self.renderer = vtk.vtkRenderer()
        self.window = vtk.vtkRenderWindow()
        self.interactor = vtk.vtkRenderWindowInteractor()
        self.window.OffScreenRenderingOn()
        self.window.SetSize(size)
        self.renderer.AddViewProp(background_actor)
        self.window.AddRenderer(self.renderer)
        self.interactor.SetRenderWindow(self.window)
        factory.SetMRMLApplicationLogic(logic)
        for name in managers:
            if not factory.IsDisplayableManagerRegistered(name):
                factory.RegisterDisplayableManager(name)
        self.managers = factory.InstantiateDisplayableManagers(self.renderer)
        self.managers.SetMRMLDisplayableNode(node)

    def render_image(self):
        self.renderer.ResetCameraClippingRange()
        self.window.Render()
        pixels = vtk.vtkUnsignedCharArray()
        (width, height) = self.window.GetSize()
        self.window.GetPixelData(0, 0, width - 1, height - 1, 0, pixels, 0)
        self.managers.SetMRMLDisplayableNode(None)
        return Image.fromarray(vtk_to_numpy(pixels).reshape(height, width, 3)[::-1])


def render_3d_view(desktop, size):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLViewNode")
    factory = slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance()
    view = OffscreenView(desktop.logic, node, factory, ["vtkMRMLSegmentationsDisplayableManager3D"], size)
    view.renderer.SetBackground(0.45, 0.47, 0.65)
    view.renderer.GetActiveCamera().DeepCopy(desktop.camera.GetCamera())
    view.renderer.GetActiveCamera().Zoom(1.4)
    return view.render_image()


def render_slice_view(desktop, name, size):
    logic = desktop.slices[name]
    factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
    logic.GetSliceNode().SetDimensions(*size, 1)
    logic.GetSliceNode().SetFieldOfView(SLICE_FIELD_OF_VIEW_MM * size[0] / size[1], SLICE_FIELD_OF_VIEW_MM, 1)
    scan = vtk.vtkImageMapper(color_window=255, color_level=128)
    scan.SetInputConnection(logic.GetImageDataConnection())
    actor = vtk.vtkActor2D(mapper=scan)
    actor.GetProperty().SetDisplayLocationToBackground()
    view = OffscreenView(
        desktop.logic, logic.GetSliceNode(), factory, ["vtkMRMLSegmentationsDisplayableManager2D"], size, actor
    )
    logic.GetSliceNode().Modified()
    return view.render_image()


def save_image(image, name):
    image.quantize(256, dither=Image.Dither.NONE).save(OUTPUT_DIRECTORY / f"{name}.png", optimize=True)


def save_screenshot(driver, name, *sections):
    for section in SECTIONS:
        getattr(driver.ui, f"{section}Section").visible = section in sections
    for _ in range(2):
        driver.widget.parent.setFixedSize(PANEL_WIDTH, HEIGHT)
        driver.process_events()
    screenshot = Image.new("RGB", (PANEL_WIDTH + VIEW_WIDTH, HEIGHT))
    slice_size = (VIEW_WIDTH // 2, HEIGHT - VIEW_3D_HEIGHT)
    screenshot.paste(ImageQt.fromqpixmap(driver.widget.parent.real.grab()))
    screenshot.paste(render_3d_view(driver.desktop, (VIEW_WIDTH, VIEW_3D_HEIGHT)), (PANEL_WIDTH, 0))
    for column, view in enumerate(("Red", "Yellow")):
        screenshot.paste(
            render_slice_view(driver.desktop, view, slice_size), (PANEL_WIDTH + column * slice_size[0], VIEW_3D_HEIGHT)
        )
    save_image(screenshot, name)
    for section in SECTIONS:
        getattr(driver.ui, f"{section}Section").visible = True


def main():
    driver = PanelDriver()
    from ToothSegLib import segment
    from ToothSegLib.scene.coordinates import getScanVolume

    ui = driver.ui
    driver.click_button(ui.demoButton)
    driver.wait_until()
    driver.segment_scan(ui.scanSelector.currentNode())
    save_screenshot(driver, "1-segment", "run")
    # The screenshot needs a missing tooth and a flagged one.
    driver.select_teeth(48)
    driver.click_button(ui.deleteButton)
    driver.select_teeth(24)
    driver.choose_item(ui.numberComboBox, "25")
    driver.click_button(ui.renumberButton)
    driver.click_button(ui.nextFlaggedButton)
    save_screenshot(driver, "2-check", "check")
    driver.choose_item(ui.numberComboBox, "25")
    driver.click_button(ui.renumberButton)
    driver.click_button(ui.isolateCheckBox)
    driver.click_button(ui.alignCheckBox)
    save_screenshot(driver, "3-correct", "check", "correct")
    driver.click_button(ui.isolateCheckBox)
    ui.caseCodeEdit.text = "A17"
    save_screenshot(driver, "4-export", "export")
    with tempfile.TemporaryDirectory() as directory:
        segment(getScanVolume(ui.scanSelector.currentNode()), directory)
        save_image(Image.open(Path(directory, "overview.png")), "overview")
    driver.widget.cleanup()


if __name__ == "__main__":
    main()
