"""What is distributed: the wheel, and the extension's use of Slicer."""

import ast
import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import api_reference
import pytest

from ToothSegLib.io.model_manifest import validate_weights

ROOT = Path(__file__).resolve().parents[2]


def run_python(*arguments, cwd):
    return subprocess.run([sys.executable, *arguments], cwd=cwd, check=True, capture_output=True, text=True).stdout


def test_the_wheel_has_the_library_and_finds_its_model(tmp_path):
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    run_python("-m", "pip", "wheel", "--no-deps", "--no-build-isolation", source, cwd=tmp_path)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    modules = [path.relative_to(ROOT / "ToothSegLib") for path in ROOT.glob("ToothSegLib/**/*.py")]
    assert [path for path in modules if not (tmp_path / "site/toothseg" / path).exists()] == []
    resources = [path.relative_to(ROOT) for path in ROOT.glob("Resources/[MR]*/**/*.*")]
    assert [path for path in resources if not (tmp_path / "site/toothseg" / path).exists()] == []
    script = "from toothseg.inference import models; models.load_model('cascade'); print(models.find_model('cascade'))"
    assert Path(run_python("-c", script, cwd=tmp_path / "site").strip()).is_relative_to(tmp_path / "site")


@pytest.mark.parametrize(("model", "megabytes"), [("cascade", 7), ("toothnet", 4), ("unetr", 8)])
def test_every_model_is_complete_and_within_its_size(model, megabytes):
    validate_weights(ROOT / "Resources/Models" / model)
    assert sum(path.stat().st_size for path in ROOT.glob(f"Resources/Models/{model}/*")) < megabytes * 1e6


def test_slicer_finds_the_module_in_a_dropped_clone():
    """Its finder skips a directory with an __init__.py, and reads the base class's bare name."""
    assert [path.name for path in ROOT.glob("ToothSeg/*.py")] == ["ToothSeg.py"]
    assert not list(ROOT.glob("*.py"))
    classes = [
        node for node in ast.parse((ROOT / "ToothSeg/ToothSeg.py").read_text()).body if isinstance(node, ast.ClassDef)
    ]
    assert (classes[0].name, ast.unparse(classes[0].bases[0])) == ("ToothSeg", "ScriptedLoadableModule")


def test_catalogue_entry_has_literal_addresses_of_one_slicer_repository():
    """The catalogue reads CMakeLists.txt as text, and requires a repository name that starts with "Slicer"."""
    repository_url = json.loads((ROOT / "ToothSeg.json").read_text())["scm_url"].removesuffix(".git")
    assert repository_url.endswith("/SlicerToothSeg")
    cmake_values = dict(re.findall(r'set\(EXTENSION_(\w+) "(.*)"\)', (ROOT / "CMakeLists.txt").read_text()))
    description = dict(re.findall(r"^(\w+) (.*)", (ROOT / "ToothSeg.s4ext").read_text(), re.MULTILINE))
    assert (cmake_values["HOMEPAGE"], description["scmurl"]) == (repository_url, f"{repository_url}.git")
    for name in ("ICONURL", "SCREENSHOTURLS"):
        assert (ROOT / cmake_values[name].removeprefix(f"{repository_url}/raw/main/")).is_file()
    for name in ("HOMEPAGE", "ICONURL", "SCREENSHOTURLS", "DESCRIPTION", "DEPENDS"):
        assert description[name.lower()] == cmake_values[name]


def list_desktop_names(node, widget_classes):
    """Return the names of Slicer, and of its widgets in the .ui file, that one syntax node uses."""
    if isinstance(node, ast.ImportFrom) and (node.module or "").split(".")[0] in ("slicer", "ctk"):
        return [f"{node.module}.{alias.name}" for alias in node.names]
    if isinstance(node, ast.Call) and (match := re.fullmatch(r".*ui\.(\w+)\.connect", ast.unparse(node.func))):
        return [f"{widget_classes[name]}.{node.args[0].value}" for name in {match[1]} & widget_classes.keys()]
    if isinstance(node, ast.Attribute) and node.attr != "connect":
        receiver = ast.unparse(node.value)
        if "ui." in receiver and (widget_class := widget_classes.get(receiver.split("ui.")[-1])):
            return [f"{widget_class}.{node.attr}"]
        if receiver in ("slicer", "slicer.app", "slicer.util", "slicer.modules", "ctk"):
            return [f"{receiver}.{node.attr}"]
    return []


@pytest.mark.slicer
def test_every_desktop_only_name_has_been_reviewed():
    """The tests run every other name for real. These are checked only against Slicer's source."""
    form = ElementTree.parse(ROOT / "Resources/UI/ToothSeg.ui")
    widgets = [widget for widget in form.iter("widget") if not widget.get("class").startswith("Q")]
    widget_classes = {widget.get("name"): widget.get("class") for widget in widgets}
    names = {f"{widget.get('class')}.{field.get('name')}" for widget in widgets for field in widget.findall("property")}
    for path in [*ROOT.glob("ToothSeg/*.py"), *ROOT.glob("ToothSegLib/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            names.update(list_desktop_names(node, widget_classes))
    script = "import slicer; print(*(name for name in dir(slicer) if name.startswith('vtk')))"
    core_names = run_python("-c", script, cwd=ROOT).split()
    names -= {f"slicer.{name}" for name in (*core_names, "app", "util", "modules")}
    lines = (ROOT / "Testing/desktop_names.txt").read_text().splitlines()
    assert sorted(names) == [line for line in lines if not line.startswith("#")]


def test_api_reference_matches_the_docstrings():
    assert api_reference.PAGE_PATH.read_text(encoding="utf-8") == api_reference.generate_page()
