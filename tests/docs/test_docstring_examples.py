"""The examples in the docstrings run and print what they show."""

import doctest
import importlib
from pathlib import Path

import pytest

import bagboost

SOURCE_DIRECTORY = Path(bagboost.__file__).parent
PACKAGE_MARKS = {
    "llm": [pytest.mark.requires_torch, pytest.mark.requires_download],
    "neural": [pytest.mark.requires_torch],
}


def list_modules_with_examples():
    parameters = []
    for path in sorted(SOURCE_DIRECTORY.rglob("*.py")):
        if ">>> " in path.read_text():
            components = path.relative_to(SOURCE_DIRECTORY).with_suffix("").parts
            module_name = ".".join(["bagboost", *components]).removesuffix(".__init__")
            parameters.append(pytest.param(module_name, marks=PACKAGE_MARKS.get(components[0], [])))
    return parameters


@pytest.mark.slow
@pytest.mark.parametrize("module_name", list_modules_with_examples())
def test_docstring_examples_pass(module_name):
    results = doctest.testmod(importlib.import_module(module_name))
    assert results.attempted
    assert not results.failed
