"""The API reference lists every public name, and each has a complete numpydoc docstring."""

import dataclasses
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import pytest
from numpydoc.docscrape import NumpyDocString

import bagboost

SOURCE_DIRECTORY = Path(bagboost.__file__).parent
API_DIRECTORY = Path(__file__).parents[2] / "docs" / "api"
INTERNAL_PACKAGES = {"metrics", "objectives"}  # their `__all__` is for contributors
LISTED_NAMES = [
    name
    for page in sorted(API_DIRECTORY.glob("*.md"))
    for name in re.findall(r"^::: (\S+)", page.read_text(), re.MULTILINE)
]
PUBLIC_NAMES = [name for name in LISTED_NAMES if not name.endswith(("Error", "Warning"))]


def parametrize_names(pattern=""):
    """Parametrize a test over the public names whose last component matches `pattern`."""
    parameters = []
    for name in PUBLIC_NAMES:
        imports_torch = name.startswith(("bagboost.llm", "bagboost.neural"))
        if re.search(pattern, name.rpartition(".")[2]):
            parameters.append(pytest.param(name, marks=[pytest.mark.requires_torch] if imports_torch else []))
    return pytest.mark.parametrize("name", parameters)


def list_documented_names(public_object, *sections):
    docstring = NumpyDocString(inspect.getdoc(public_object) or "")
    entries = [entry for section in sections for entry in docstring[section] if entry.desc]
    return [name.strip(" *\\") for entry in entries for name in entry.name.split(",")]


def list_parameter_names(function):
    return [name for name in inspect.signature(function).parameters if name not in ("self", "cls")]


def is_record(public_object):
    return dataclasses.is_dataclass(public_object) or hasattr(public_object, "_fields")


@pytest.mark.requires_torch
def test_reference_lists_every_exported_name():
    listed_objects = [pkgutil.resolve_name(name) for name in LISTED_NAMES]
    initializers = [path for path in SOURCE_DIRECTORY.glob("*/__init__.py") if "__all__" in path.read_text()]
    assert initializers
    package_names = {path.parent.name for path in initializers} - INTERNAL_PACKAGES
    packages = [importlib.import_module(f"bagboost.{name}") for name in package_names]
    for package in (bagboost, *packages):
        for name in package.__all__:
            assert getattr(package, name) in listed_objects, f"add {package.__name__}.{name} to docs/api"


def test_reference_lists_every_exception():
    definition = re.compile(r"^class ([A-Z]\w*)\(\w*(?:Error|Warning)\)", re.MULTILINE)
    defined = {
        name for path in SOURCE_DIRECTORY.rglob("*.py") for name in definition.findall(path.read_text())
    }
    listed_names = set(LISTED_NAMES) - set(PUBLIC_NAMES)
    assert defined == {name.rpartition(".")[2] for name in listed_names}
    assert all(pkgutil.resolve_name(name).__doc__ for name in listed_names)


@parametrize_names()
def test_every_parameter_is_documented(name):
    public_object = pkgutil.resolve_name(name)
    expected = list_parameter_names(public_object)
    if is_record(public_object):
        public_fields = {field for field in expected if not field.startswith("_")}
        assert public_fields <= set(list_documented_names(public_object, "Parameters", "Attributes"))
    else:
        assert list_documented_names(public_object, "Parameters") == expected


@parametrize_names()
def test_docstring_has_example(name):
    assert any(
        ">>>" in line for line in NumpyDocString(inspect.getdoc(pkgutil.resolve_name(name)))["Examples"]
    )


@parametrize_names("(Classifier|Regressor)$")
def test_estimator_documents_fitted_attributes(name):
    public_object = pkgutil.resolve_name(name)
    assert any(attribute.endswith("_") for attribute in list_documented_names(public_object, "Attributes"))


@parametrize_names("^[A-Z]")
def test_every_method_parameter_is_documented(name):
    public_object = pkgutil.resolve_name(name)
    undocumented = [
        method_name
        for method_name, method in inspect.getmembers(public_object, inspect.isroutine)
        if not method_name.startswith(("_", "set_"))
        and (getattr(method, "__module__", None) or "").startswith("bagboost")
        and (
            not inspect.getdoc(method)
            or list_documented_names(method, "Parameters") != list_parameter_names(method)
        )
    ]
    assert undocumented == []
