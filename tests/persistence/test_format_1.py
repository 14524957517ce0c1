"""Cases of the format 1 upgrade that the unedited files of tests/compatibility do not reach."""

import numpy as np
import pytest
from compatibility.datasets import MODEL_DIRECTORY
from compatibility.test_format_1 import FIXTURE_NAMES, load_fixture
from support.model_files import list_custom_attributes

import bagboost
from bagboost.exceptions import ModelFileError
from bagboost.persistence.container import read_container, write_container
from bagboost.persistence.model_file import load_with_metadata

MULTIBOOST_FIXTURE = min(MODEL_DIRECTORY.glob("multiboost*")).stem


def write_edited_fixture(name, edit_entry, directory):
    """Return the path of a copy of a fixture, with `edit_entry` applied to the entry of its estimator."""
    version, document, payload = read_container(MODEL_DIRECTORY / f"{name}.bagboost")
    edit_entry(document["objects"][document["model"]["ref"]])
    path = directory / "model.bagboost"
    write_container(path, document, [bytes(payload)], version)
    return path


@pytest.mark.filterwarnings("ignore:.*unseen")
def test_multiboost_without_committee_count_predicts_identically(tmp_path):
    model, dataset, _ = load_fixture(MULTIBOOST_FIXTURE)
    path = write_edited_fixture(
        MULTIBOOST_FIXTURE, lambda entry: entry["fitted"].pop("n_committees_"), tmp_path
    )
    expected = model.predict_proba(dataset.X_test)
    np.testing.assert_array_equal(bagboost.load(path).predict_proba(dataset.X_test), expected)


def test_custom_attribute_is_restored(tmp_path):
    path = write_edited_fixture(
        "bagboost_mixed_columns", lambda entry: entry["fitted"].update(owner_="risk"), tmp_path
    )
    assert bagboost.load(path).owner_ == "risk"


@pytest.mark.parametrize("name", FIXTURE_NAMES)
def test_upgrade_leaves_no_attribute_unmapped(name, tmp_path):
    assert list_custom_attributes(load_fixture(name)[0], tmp_path / "model") == []


@pytest.mark.parametrize(
    ("edit_entry", "message"),
    [
        (lambda entry: entry.update({"class": "MLPClassifier"}), "model format 1 does not have"),
        (lambda entry: entry["fitted"].update(predict=1), "unknown .*'predict'"),
        (lambda entry: entry["fitted"].pop("classes_"), "classes"),
    ],
)
def test_invalid_estimator_entry_is_rejected(edit_entry, message, tmp_path):
    with pytest.raises(ModelFileError, match=message):
        bagboost.load(write_edited_fixture("bagboost_mixed_columns", edit_entry, tmp_path))


def test_command_metadata_is_upgraded():
    _, metadata = load_with_metadata(MODEL_DIRECTORY / "command.bagboost")
    assert metadata.pop("dialect").separator == ";"
    assert metadata == {
        "target": "repaid",
        "id_columns": ["loan"],
        "protected_columns": ["sex"],
        "fit_argument_columns": {"sample_weight": "exposure", "groups": "branch"},
    }
