"""Registers the ToothSeg module and mounts its panel. Slicer loads every .py in this directory as a module."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import qt
import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

if TYPE_CHECKING:
    from ToothSegLib.panel.panel import Panel

MIN_SLICER_VERSION = (5, 12)
# An installed extension has the library beside this file; a clone has it in the parent directory.
ROOT = next(directory for directory in Path(__file__).resolve().parents if (directory / "ToothSegLib").is_dir())
if str(ROOT) not in sys.path:
    sys.path.append(str(ROOT))


def __getattr__(name: str) -> Any:
    """Import `ToothSegLogic` on first use, so that the library adds nothing to Slicer's start-up."""
    if name == "ToothSegLogic":
        from ToothSegLib.scene.logic import ToothSegLogic

        return ToothSegLogic
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


class ToothSeg(ScriptedLoadableModule):
    """The module's metadata."""

    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "ToothSeg"
        parent.categories = [translate("qSlicerAbstractCoreModule", "Segmentation")]
        parent.dependencies = ["Markups", "Segmentations", "Terminologies"]
        parent.contributors = ["The ToothSeg developers"]
        parent.icon = qt.QIcon(str(ROOT / "Resources" / "Icons" / "ToothSeg.png"))
        parent.helpText = _(
            "Segments and numbers the teeth in a cone-beam CT. Choose a scan, click Segment, check and correct the "
            "teeth, and export an STL of every tooth. ToothSeg is not a medical device."
        )
        parent.acknowledgementText = _(
            "The model learnt from simulated scans built on AutoJawSegment's jaws (MIT), 'Permanent Dentition' by the "
            "University of Dundee, School of Dentistry (CC BY 4.0) and DentalSegmentator's test skull (Apache-2.0)."
        )


class ToothSegWidget(ScriptedLoadableModuleWidget):
    """Passes Slicer's life-cycle calls to the panel, which is None in a Slicer that is too old."""

    panel: "Panel | None" = None

    def setup(self) -> None:
        """Build the panel, or show which version of Slicer it needs."""
        super().setup()
        version = (slicer.app.majorVersion, slicer.app.minorVersion)
        if version < MIN_SLICER_VERSION:
            message = _("ToothSeg needs 3D Slicer {required} or later, but this is {installed}.")
            required, installed = (".".join(map(str, parts)) for parts in (MIN_SLICER_VERSION, version))
            self.layout.addWidget(qt.QLabel(message.format(required=required, installed=installed)))
            return
        from ToothSegLib.panel.panel import Panel
        from ToothSegLib.scene.logic import ToothSegLogic

        self.logic = ToothSegLogic()
        self.panel = Panel(self.logic)
        self.layout.addWidget(self.panel.widget)
        # Reload replaces the widget of a module that stays entered, and does not call `enter`.
        if self.parent.isEntered:
            self.enter()

    def enter(self) -> None:
        """Activate the panel when the module is shown."""
        if self.panel:
            self.panel.enter()

    def exit(self) -> None:
        """Deactivate the panel when another module is shown."""
        if self.panel:
            self.panel.exit()

    def cleanup(self) -> None:
        """Terminate the workers before the module is unloaded."""
        if self.panel:
            self.panel.close()
            self.logic.stopWorker()


class ToothSegTest(ScriptedLoadableModuleTest):
    """The self-test, which leaves the user's data in the scene."""

    def runTest(self) -> None:
        """Run every test."""
        self.test_demo()

    def test_demo(self) -> None:
        """Segment, correct and export the demo through the panel."""
        from ToothSegLib.panel.self_test import runSelfTest

        panel = slicer.util.getModuleWidget("ToothSeg").panel
        wasEntered = panel.isEntered
        panel.enter()
        try:
            runSelfTest(panel)
        finally:
            if not wasEntered:
                panel.exit()
        self.delayDisplay(_("ToothSeg's self-test passed."))
