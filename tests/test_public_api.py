"""Tests of the names exported by `gpoutlier`: lazy loading, documentation and types."""

import annotationlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gpoutlier

ROOT = Path(__file__).resolve().parent.parent
DOCUMENTED_METHODS = {
    "Fit": ["plot", "predict", "rows", "sample_function", "save", "summary"],
    "OutlierGPRegressor": ["fit", "predict"],
}


def run_python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)


def has_section(docstring, title):
    return f"\n{title}\n{'-' * len(title)}\n" in docstring


def assert_numpy_docstring(function):
    """Require an entry for each parameter, and a Returns section unless the result is None."""
    docstring = inspect.getdoc(function) or ""
    signature = inspect.signature(function, annotation_format=annotationlib.Format.STRING)
    names = set(signature.parameters) - {"self"}
    if names:
        assert has_section(docstring, "Parameters")
    entries = re.findall(r"^([*\w, ]+?)(?: : .*)?$", docstring, re.MULTILINE)
    documented_names = {name.strip("* ") for entry in entries for name in entry.split(",")}
    assert names <= documented_names
    assert signature.return_annotation == "None" or has_section(docstring, "Returns")


@pytest.mark.parametrize("name", gpoutlier.__all__)
def test_public_name_exists_and_appears_in_manual(name):
    manual = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    assert getattr(gpoutlier, name).__name__ == name
    assert name in dir(gpoutlier)
    assert f"`{name}" in manual


@pytest.mark.parametrize("name", gpoutlier.__all__)
def test_public_name_has_numpy_docstring(name):
    value = getattr(gpoutlier, name)
    if not inspect.isclass(value):
        assert_numpy_docstring(value)
    elif issubclass(value, Exception):
        assert value.__doc__
    else:
        docstring = inspect.cleandoc(value.__doc__)
        assert has_section(docstring, "Parameters") or has_section(docstring, "Attributes")
        for method_name in DOCUMENTED_METHODS.get(name, []):
            assert_numpy_docstring(getattr(value, method_name))


def test_unknown_name_raises_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'missing'"):
        _ = gpoutlier.missing


def test_help_does_not_import_numpy():
    process = run_python("-X", "importtime", "-m", "gpoutlier", "fit", "--help")
    assert "--target" in process.stdout
    assert "numpy" not in process.stderr


def test_importing_a_distribution_registers_its_step_method():
    script = """
from gpoutlier import OutlierIndicators
from pymc.step_methods import STEP_METHODS
print([step.__name__ for step in STEP_METHODS].count("AutomaticIndicatorStep"))
"""
    assert run_python("-c", script).stdout.strip() == "1"


def test_type_checker_resolves_every_public_name(tmp_path):
    lines = [f"reveal_type(gpoutlier.{name})" for name in gpoutlier.__all__]
    lines.append("reveal_type(gpoutlier.load('fit.nc').converged)")
    script = tmp_path / "script.py"
    script.write_text("\n".join(["import gpoutlier", *lines]))
    # Without the dependencies' types, mypy takes seconds instead of minutes.
    configuration = tmp_path / "mypy.ini"
    configuration.write_text(
        f"[mypy]\nfollow_imports = skip\ncache_dir = {tmp_path / 'cache'}\n"
        "[mypy-gpoutlier.*]\nfollow_imports = silent\n"
    )
    output = run_python("-m", "mypy", "--config-file", str(configuration), str(script)).stdout
    *public_types, attribute_type = re.findall(r'Revealed type is "(.*)"', output)
    assert len(public_types) == len(gpoutlier.__all__)
    assert "Any" not in public_types
    assert attribute_type.removeprefix("builtins.") == "bool"
