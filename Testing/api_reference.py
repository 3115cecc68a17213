"""Generates `docs/api.md` from the docstrings of the public names. From `Testing/`: `python -m api_reference`."""

import inspect
import re
from functools import cached_property
from pathlib import Path

import ToothSegLib

PAGE_PATH = Path(__file__).resolve().parents[1] / "docs" / "api.md"
# A documented name must stay in later releases, so these classes document their attributes but not their methods.
CLASSES_WITH_INTERNAL_METHODS = ("Grid", "Volume")
INTERNAL_MEMBERS = ("definition", "stored_grid", "stored_structures")
INTRODUCTION = """# API reference

Generated from the docstrings: run `python -m api_reference` in `Testing/`. [Command line and Python
API](command-line.md#python) has examples, and [Formats](formats.md#geometry) gives the coordinates.
"""


def format_docstring(definition):
    """Convert a Google-style docstring to Markdown."""
    text = inspect.getdoc(definition) or ""
    text = re.sub(r"(?m)^(Args|Attributes|Raises|Returns|Yields|Examples?):$", r"\1:\n", text)
    text = re.sub(r"(?m)(?:^ *>>> .*\n?)+", lambda match: f"```python\n{inspect.cleandoc(match[0])}\n```\n", text)
    text = re.sub(r"(?m)^    (\*{0,2}\w+): ", r"- `\1`: ", text)
    return re.sub(r"(?m)^ {4,}", "  ", text).strip()


def format_signature(function):
    """Return the parameters and their defaults. Annotations print differently in each Python version."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    return str(inspect.Signature(parameters))


def format_class(name, class_object):
    """Return the section of a class, with the members that it inherits from internal base classes."""
    public_classes = [getattr(ToothSegLib, public_name) for public_name in ToothSegLib.__all__]
    bases = [base for base in class_object.__mro__[1:] if base.__module__.startswith(ToothSegLib.__name__)]
    classes = [class_object, *(base for base in bases if base not in public_classes)]
    rows = []
    for defining_class in classes:
        for member_name, member in vars(defining_class).items():
            if not member_name.startswith("_") and member_name not in INTERNAL_MEMBERS:
                if isinstance(member, property | cached_property):
                    rows.append((member_name, member))
                elif name not in CLASSES_WITH_INTERNAL_METHODS and inspect.isroutine(
                    method := getattr(defining_class, member_name)
                ):
                    rows.append((member_name + format_signature(method), method))
    paragraphs = [f"## `{name}`", format_docstring(class_object)]
    paragraphs += [f"Extends `{base.__name__}`." for base in bases if base in public_classes]
    paragraphs += [f"### `{name}.{title}`\n\n{format_docstring(member)}" for title, member in rows]
    return "\n\n".join(paragraphs)


def generate_page():
    """Return the text of the page, with functions before classes."""
    definitions = {name: getattr(ToothSegLib, name) for name in ToothSegLib.__all__}
    functions = [
        f"## `{name}`\n\n```python\ntoothseg.{name}{format_signature(function)}\n```\n\n{format_docstring(function)}"
        for name, function in definitions.items()
        if inspect.isfunction(function)
    ]
    classes = [format_class(name, value) for name, value in definitions.items() if inspect.isclass(value)]
    return "\n\n".join([INTRODUCTION.strip(), *functions, *classes]) + "\n"


if __name__ == "__main__":
    PAGE_PATH.write_text(generate_page(), encoding="utf-8")
