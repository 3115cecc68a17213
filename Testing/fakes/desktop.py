"""What Slicer's desktop application adds to the scene: module logics, views, dialogs and Python modules."""

import importlib.metadata
import logging
import os
import sys
import tempfile
from functools import cache
from pathlib import Path
from types import ModuleType, SimpleNamespace

import slicer
import vtk
from packaging.requirements import Requirement
from PySide6 import QtWidgets

from . import scripted_module
from .python_qt import QtWrapper, create_qt_module
from .widgets import UiLoader

LOGIC_CLASS_NAMES = {
    "Colors": "vtkMRMLColorLogic",
    "Terminologies": "vtkSlicerTerminologiesModuleLogic",
    "SubjectHierarchy": "vtkSlicerSubjectHierarchyModuleLogic",
    "Volumes": "vtkSlicerVolumesLogic",
    "Segmentations": "vtkSlicerSegmentationsModuleLogic",
    "Markups": "vtkSlicerMarkupsLogic",
}
SLICE_ORIENTATIONS = {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}


class Desktop:
    """The fake application.

    Attributes:
        dialog_path: The result of the next file or directory dialog.
        confirm_result: The result of the next confirmation dialog.
        questions: The text of every confirmation dialog so far.
        is_testing: Whether Slicer is in testing mode, in which it confirms every question.
        translations: The translation of a source text.
        package_versions: Versions that replace the installed ones. None means that the package is absent.
        python_commands: Every `executePythonModule` call. None is run.
    """

    def __init__(self):
        self.reset_state()
        self._home_directory = tempfile.TemporaryDirectory()
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
        self.application = QtWidgets.QApplication([])
        file_dialog = SimpleNamespace(getExistingDirectory=self._choose_path, getOpenFileName=self._choose_path)
        sys.modules["qt"] = create_qt_module(QUiLoader=QtWrapper(UiLoader), QFileDialog=file_dialog)
        sys.modules["slicer.ScriptedLoadableModule"] = scripted_module
        _add_module("slicer.i18n", tr=self._translate_text, translate=lambda _context, text: self._translate_text(text))
        _add_module("slicer.packaging", pip_check=self._check_requirement)
        slicer.util.confirmOkCancelDisplay = self._confirm_question
        slicer.util.executePythonModule = self._record_command
        slicer.app = SimpleNamespace(
            majorVersion=5,
            minorVersion=12,
            processEvents=self.application.processEvents,
            layoutManager=lambda: None,
            testingEnabled=lambda: self.is_testing,
            slicerUserSettingsFilePath=str(Path(self._home_directory.name, "Slicer.ini")),
        )
        self._create_scene()

    def reset_state(self):
        self.dialog_path = ""
        self.confirm_result = True
        self.questions = []
        self.is_testing = False
        self.translations = {}
        self.package_versions = {}
        self.python_commands = []

    def add_slice_view(self, name, orientation):
        view = slicer.vtkMRMLSliceLogic()
        view.SetMRMLApplicationLogic(self.logic)
        view.SetMRMLScene(slicer.mrmlScene)
        view.AddSliceNode(name).SetDefaultOrientation(orientation)
        view.GetSliceNode().SetOrientation(orientation)
        self.logic.GetSliceLogics().AddItem(view)
        return view

    def _choose_path(self, *_):
        return str(self.dialog_path)

    def _translate_text(self, text):
        return self.translations.get(text, text)

    def _check_requirement(self, text):
        requirement = Requirement(text)
        installed = next((found.version for found in importlib.metadata.distributions(name=requirement.name)), None)
        version = self.package_versions.get(requirement.name, installed)
        return version is not None and version in requirement.specifier

    def _confirm_question(self, question, _title, informativeText=""):
        """Slicer logs the question, but not the message box's other properties."""
        logging.getLogger().info(question)
        self.questions.append(question)
        return self.is_testing or self.confirm_result

    def _record_command(self, module, args, blocking=True, logCallback=None, completedCallback=None):
        """A non-blocking command stays pending until the test calls its `complete` with an exit status."""
        self.python_commands.append(
            SimpleNamespace(
                module=module, arguments=args, blocking=blocking, log=logCallback, complete=completedCallback
            )
        )

    def _create_scene(self):
        scene = slicer.vtkMRMLScene()
        slicer.mrmlScene = scene
        scene.SetCacheManager(slicer.vtkCacheManager())
        scene.GetCacheManager().SetRemoteCacheDirectory(self._home_directory.name)
        scene.SetDataIOManager(slicer.vtkDataIOManager())
        scene.GetDataIOManager().SetCacheManager(scene.GetCacheManager())
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene, True)
        self.logic = slicer.vtkSlicerApplicationLogic()
        self.logic.SetMRMLScene(scene)
        self.logic.SetSliceLogics(vtk.vtkCollection())
        self.logic.SetViewLogics(vtk.vtkCollection())
        slicer.modules = SimpleNamespace()
        for name, class_name in LOGIC_CLASS_NAMES.items():
            self._add_module_logic(name, getattr(slicer, class_name)())
        slicer.modules.colors.logic().AddDefaultColorNodes()
        self.slices = {name: self.add_slice_view(name, orientation) for name, orientation in SLICE_ORIENTATIONS.items()}
        self.camera = slicer.vtkMRMLCameraNode()
        self.camera.SetSingletonTag("1")
        self.camera.SetLayoutName("1")
        scene.AddNode(self.camera)

    def _add_module_logic(self, name, logic):
        self.logic.SetModuleLogic(name, logic)
        logic.SetMRMLApplicationLogic(self.logic)
        logic.SetMRMLScene(slicer.mrmlScene)
        setattr(slicer.modules, name.lower(), SimpleNamespace(logic=lambda: logic))


@cache
def get_desktop():
    """Return the process's one `Desktop`, which must exist before `ToothSegLib.scene` is imported."""
    return Desktop()


def _add_module(name, **members):
    sys.modules[name] = ModuleType(name)
    vars(sys.modules[name]).update(members)
