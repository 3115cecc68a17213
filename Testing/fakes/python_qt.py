"""Slicer's `qt` module, implemented with PySide6 under PythonQt's rules.

Qt properties are attributes, arguments are positional, enums are integers, and signals are named by signature.
Where PythonQt would only print a warning, this raises or, for an exception in a slot, appends to `slot_errors`.
"""

import inspect
from enum import Enum
from types import ModuleType

from PySide6 import QtCore, QtGui, QtWidgets

slot_errors = []


class EnumValue(int):
    """An enum member as PythonQt exposes it."""

    member = None


def wrap_value(value):
    """Convert a PySide6 value to its PythonQt form."""
    if isinstance(value, Enum):
        enum_value = EnumValue(value.value)
        enum_value.member = value
        return enum_value
    if isinstance(value, list | tuple):
        return tuple(map(wrap_value, value))
    if isinstance(value, QtCore.QObject | type) or type(value).__module__.startswith("PySide6"):
        return QtWrapper(value)
    if callable(value):
        return lambda *arguments: wrap_value(value(*map(unwrap_value, arguments)))
    return value


def unwrap_value(value):
    """Convert a PythonQt value to its PySide6 form."""
    return value.member if isinstance(value, EnumValue) else value.real if isinstance(value, QtWrapper) else value


class QtWrapper:
    """A PySide6 object or class, `real`, with PythonQt's interface."""

    def __init__(self, real):
        self.__dict__["real"] = real

    def __call__(self, *arguments):
        return wrap_value(self.real(*map(unwrap_value, arguments)))

    def __getattr__(self, name):
        if qt_property := self._find_property(name):
            return wrap_value(qt_property.read(self.real))
        return wrap_value(getattr(self.real, name))

    def __setattr__(self, name, value):
        qt_property = self._find_property(name)
        expected_type = {"QString": str, "int": int, "bool": bool}.get(qt_property and qt_property.typeName(), object)
        if not (qt_property and isinstance(value, expected_type) and qt_property.write(self.real, unwrap_value(value))):
            raise AttributeError(f"Cannot set {type(self.real).__name__}.{name} to {value!r}")

    def connect(self, signature, slot):
        if self.real.metaObject().indexOfSignal(signature.replace("vtkMRMLNode*", "PyObject")) < 0:
            raise AttributeError(f"{type(self.real).__name__} has no signal {signature}")
        if not (inspect.isfunction(slot) or inspect.ismethod(slot)) or inspect.signature(slot).parameters:
            raise TypeError("PythonQt passes a signal's arguments to any slot but a plain function that takes none")

        def call_slot():
            try:
                slot()
            except Exception as error:
                slot_errors.append(error)

        getattr(self.real, signature.partition("(")[0]).connect(call_slot)

    def _find_property(self, name):
        if isinstance(self.real, QtCore.QObject):
            meta_object = self.real.metaObject()
            index = meta_object.indexOfProperty({"name": "objectName"}.get(name, name))
            return meta_object.property(index) if index >= 0 else None
        return None


def create_qt_module(**replacements):
    """Return the `qt` module. Names in `replacements` take precedence over PySide6's."""
    module = ModuleType("qt")
    module.__dict__.update(replacements)

    def find_class(name):
        source = next(
            (source for source in (QtWidgets, QtGui, QtCore) if name[0] == "Q" and hasattr(source, name)), None
        )
        return QtWrapper(getattr(source, name))

    module.__getattr__ = find_class
    return module
