"""The base classes of `slicer.ScriptedLoadableModule`."""

import unittest

import slicer
from PySide6 import QtWidgets

from .python_qt import QtWrapper
from .widgets import ModuleWidget


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self):
        self.parent = QtWrapper(ModuleWidget())
        self.layout = QtWrapper(QtWidgets.QVBoxLayout(self.parent.real))

    def setup(self):
        pass


class ScriptedLoadableModuleLogic:
    def __init__(self):
        self.moduleName = type(self).__name__.removesuffix("Logic")

    def getParameterNode(self):
        node = slicer.mrmlScene.GetSingletonNode(self.moduleName, "vtkMRMLScriptedModuleNode")
        if node is None:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetSingletonTag(self.moduleName)
            node.SetAttribute("ModuleName", self.moduleName)
            node = slicer.mrmlScene.AddNode(node)
        return node


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, text):
        self.displayed_text = text
