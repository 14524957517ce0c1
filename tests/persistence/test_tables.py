"""The format tables match the classes, and keep Python names out of model files."""

import dataclasses
import inspect
from importlib import import_module
from pkgutil import walk_packages

import numpy as np
import pytest

import bagboost
from bagboost.data.schema.column_encoders import NumericEncoder
from bagboost.estimators.base.estimator import BaseEnsemble
from bagboost.persistence import codec
from bagboost.persistence.format_table import (
    EstimatorTable,
    RecordTable,
    StructuredArrayTable,
    import_object,
    map_fields,
)
from bagboost.persistence.tables import TABLES, find_table_for_class, get_table

ESTIMATOR_TABLES = [table for table in TABLES if isinstance(table, EstimatorTable)]
# A subclass of RecordTable has state that does not map one to one.
DECLARATIVE_RECORD_TABLES = [table for table in TABLES if type(table) is RecordTable]


def get_tag(table):
    return table.tag


def get_python_names(fields):
    return sorted(field.python_name for field in fields.values())


def find_estimator_classes():
    """Return every concrete estimator, including those that the package does not export."""
    modules = [import_module("bagboost.online"), import_module("bagboost.federated.model_fusion")]
    package = import_module("bagboost.estimators")
    modules += [import_module(info.name) for info in walk_packages(package.__path__, "bagboost.estimators.")]
    return {
        cls
        for module in modules
        for name, cls in inspect.getmembers(module, inspect.isclass)
        if issubclass(cls, BaseEnsemble)
        and name.endswith(("Classifier", "Regressor"))
        and not any(subclass.__module__.startswith("bagboost.") for subclass in cls.__subclasses__())
    }


def test_every_estimator_has_a_table():
    exported = {getattr(bagboost, name) for name in bagboost.__all__ if name[0].isupper()}
    estimator_classes = find_estimator_classes() | exported
    assert len(estimator_classes) >= 52
    assert [cls for cls in estimator_classes if find_table_for_class(cls) is None] == []


def test_tags_are_unique():
    assert len({table.tag for table in TABLES}) == len(TABLES)


@pytest.mark.parametrize("table", TABLES, ids=get_tag)
def test_class_path_names_the_defining_module(table):
    assert find_table_for_class(import_object(table.class_path)) is table


@pytest.mark.parametrize("table", ESTIMATOR_TABLES, ids=get_tag)
def test_estimator_table_lists_all_constructor_parameters(table):
    parameters = inspect.signature(import_object(table.class_path)).parameters
    assert get_python_names(table.parameters) == sorted(parameters)


@pytest.mark.parametrize("table", DECLARATIVE_RECORD_TABLES, ids=get_tag)
def test_record_table_lists_all_constructor_parameters(table):
    parameters = inspect.signature(import_object(table.class_path)).parameters
    assert get_python_names(table.fields) == sorted(parameters)


def test_renaming_a_class_and_its_fields_does_not_change_the_file(monkeypatch):
    @dataclasses.dataclass
    class RenamedEncoder:
        renamed_origin: int
        renamed_kind: str
        renamed_format: None = None

    renamed_table = dataclasses.replace(
        get_table("NumericEncoder", RecordTable),
        fields=map_fields(kind="renamed_kind", origin="renamed_origin", text_format="renamed_format"),
    )
    expected_encoder = codec.Encoder()
    expected_encoder.encode(NumericEncoder("duration", 5))
    monkeypatch.setattr(codec, "find_table_for_class", {RenamedEncoder: renamed_table}.get)
    encoder = codec.Encoder()
    encoder.encode(RenamedEncoder(5, "duration"))
    assert encoder.entries == expected_encoder.entries


def test_structured_array_is_stored_with_the_names_and_layout_of_the_format():
    stored_dtype = np.dtype([("value", "f8"), ("index", "i4")])
    table = StructuredArrayTable("unused:DTYPE", stored_dtype, map_fields(value="renamed", index="other"))
    array = np.array([(3, 0.5)], np.dtype([("other", "i4"), ("renamed", "f8")], align=True))
    stored_array = table.to_state(array)
    assert stored_array.dtype == stored_dtype
    assert stored_array.tolist() == [(0.5, 3)]
