"""Files that the first release saved load completely and give the results that it recorded.

Use only the public API that the manual shows here, and never regenerate a fixture to make a test pass.
"""

import io
import json
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import pytest
from compatibility.datasets import INPUT_DIRECTORY, MODEL_DIRECTORY, RESULT_DIRECTORY, Dataset, load_dataset
from compatibility.results import ONLINE_CLASS_NAMES, RESULT_FUNCTIONS, run_command, to_json_value
from polars.testing import assert_frame_equal

import bagboost

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
    pytest.mark.filterwarnings("ignore:.*unseen"),  # the value of a test row's category
]

# These two have inputs and results in CSV files, and tests of their own.
CSV_FIXTURE_NAMES = {"command", "bagboost_mixed_columns"}
FIXTURE_NAMES = sorted({path.stem for path in MODEL_DIRECTORY.glob("*.bagboost")} - CSV_FIXTURE_NAMES)
TOLERANCE = 1e-6

# The names as format 1 stores them. They do not follow renames in the code.
STORED_ESTIMATOR_PREFIXES = """
    AdaBoost AutoEnsemble BagBoost Bagging BayesianAveraging BucketOfModels CBB DecisionTree EnsembleSelection
    ExtraTrees Fused GradientBoosting Imported Linear MixtureOfExperts Neighbours Network RandomForest
    RotationForest Stacking StagewiseBoosting Voting
"""
STORED_ESTIMATOR_NAMES = {
    *(prefix + task for prefix in STORED_ESTIMATOR_PREFIXES.split() for task in ("Classifier", "Regressor")),
    *("BrownBoostClassifier", "CascadeClassifier", "DecorateClassifier", "MultiBoostClassifier"),
    *ONLINE_CLASS_NAMES,
}
STORED_RECORD_NAMES = """
    Booster CategoryRule Committee DateRule Decision Design ForeignLearner Gated HeldOutScore HoeffdingRules
    HoeffdingTree Inputs Leaderboard Member NumberRule Outcomes Passthrough Pool Preparation RareRows Schema
    Seat SparseMembers Spread Stack Stages Standardiser Standing StreamColumns Trees Vote
"""


def load_fixture(name: str) -> tuple[Any, Dataset, dict[str, Any]]:
    """Return the model, its dataset and its recorded results."""
    expected_results = json.loads((RESULT_DIRECTORY / f"{name}.json").read_text())
    dataset = load_dataset(*expected_results.pop("dataset"))
    return bagboost.load(MODEL_DIRECTORY / f"{name}.bagboost"), dataset, expected_results


def iterate_stored_objects() -> Iterator[dict[str, Any]]:
    """Yield the entries of every file's document, read by the layout in docs/model-format.md."""
    header = struct.Struct("<8sIQQ")
    for path in MODEL_DIRECTORY.glob("*.bagboost"):
        content = path.read_bytes()
        _, version, document_size, _ = header.unpack_from(content)
        assert version == 1, path.name
        yield from json.loads(content[header.size : header.size + document_size])["objects"]


def assert_matches(actual: Any, expected: Any, path: str) -> None:
    """Compare JSON values. `actual` may have more keys, because a later release may add parameters."""
    if isinstance(expected, dict):
        assert expected.keys() <= actual.keys(), path
        for key, item in expected.items():
            assert_matches(actual[key], item, f"{path}[{key!r}]")
    elif isinstance(expected, list):
        assert isinstance(actual, list) and len(actual) == len(expected), path
        for index, item in enumerate(expected):
            assert_matches(actual[index], item, f"{path}[{index}]")
    else:
        assert type(actual) is type(expected), path
        if actual != expected:
            assert actual == pytest.approx(expected, rel=TOLERANCE, abs=TOLERANCE, nan_ok=True), path


def assert_recorded_results(model: Any, dataset: Dataset, expected_results: dict[str, Any]) -> None:
    for result_name, expected in expected_results.items():
        assert_matches(to_json_value(RESULT_FUNCTIONS[result_name](model, dataset)), expected, result_name)


@pytest.mark.slow
@pytest.mark.parametrize("name", FIXTURE_NAMES)
def test_loaded_model_reproduces_recorded_results(name):
    assert_recorded_results(*load_fixture(name))


@pytest.mark.parametrize("name", FIXTURE_NAMES)
def test_resaved_model_reproduces_recorded_results(name, tmp_path):
    model, dataset, expected_results = load_fixture(name)
    bagboost.save(model, tmp_path / "model.bagboost")
    assert_recorded_results(bagboost.load(tmp_path / "model.bagboost"), dataset, expected_results)


@pytest.mark.parametrize(
    ("name", "method_name"),
    [
        ("boosting_classifier_warm_start", "staged_predict_proba"),
        ("boosting_regressor_warm_start", "staged_predict"),
        ("forest_classifier_warm_start", "member_predictions"),
        ("forest_regressor_warm_start", "member_predictions"),
    ],
)
def test_warm_start_appends_to_loaded_trees(name, method_name):
    model, dataset, expected_results = load_fixture(name)
    expected = expected_results[method_name]
    # With another seed, a fit from scratch would not reproduce the loaded trees.
    model.set_params(n_estimators=len(expected) + 2, random_state=1, max_depth=3)
    model.fit(dataset.X_train, dataset.y_train)
    actual = to_json_value(getattr(model, method_name)(dataset.X_test))
    assert len(actual) == len(expected) + 2
    assert_matches(actual[:-2], expected, method_name)


@pytest.mark.parametrize(
    ("name", "argument_name"), [("bagboost_groups_and_weights", "groups"), ("bagboost_time", "time")]
)
def test_diagnose_recognizes_training_rows_and_requires_their_fit_argument(name, argument_name):
    model, dataset, _ = load_fixture(name)
    with pytest.raises(ValueError, match=argument_name):
        bagboost.diagnose(model, dataset.X_train, dataset.y_train)


def test_model_imported_from_xgboost_rejects_sparse_rows():
    model = bagboost.load(MODEL_DIRECTORY / "imported_xgboost.bagboost")
    with pytest.raises(ValueError, match="sparse"):
        model.predict(load_dataset("basic", "sparse", "continuous").X_test)


def test_model_predicts_recorded_probabilities_for_csv_rows():
    rows = bagboost.read_table(INPUT_DIRECTORY / "bagboost_mixed_columns.csv")
    model = bagboost.load(MODEL_DIRECTORY / "bagboost_mixed_columns.bagboost")
    np.testing.assert_allclose(model.predict_proba(rows)[:, 1], rows["expected"], rtol=TOLERANCE)


@pytest.mark.slow
def test_predict_command_applies_stored_metadata():
    """The id column, the decimal comma and the day-first dates are known only from the model file."""
    output = run_command(
        "predict",
        MODEL_DIRECTORY / "command.bagboost",
        INPUT_DIRECTORY / "command_test.csv",
        "--coverage=0.8",
    )
    id_schema = {"loan": pl.String}
    actual = pl.read_csv(io.StringIO(output), schema_overrides=id_schema)
    expected = pl.read_csv(RESULT_DIRECTORY / "command_predictions.csv", schema_overrides=id_schema)
    assert_frame_equal(actual, expected)


@pytest.mark.slow
def test_evaluate_command_uses_stored_target():
    output = run_command(
        "evaluate", MODEL_DIRECTORY / "command.bagboost", INPUT_DIRECTORY / "command_test.csv", "--json"
    )
    expected = json.loads((RESULT_DIRECTORY / "command_evaluation.json").read_text())
    assert_matches(json.loads(output), expected, "evaluation")


def test_fixtures_hold_every_estimator_class_fitted():
    entries = [entry for entry in iterate_stored_objects() if entry["kind"] == "estimator"]
    class_names = {entry["class"] for entry in entries if entry["fitted"]}
    assert class_names == STORED_ESTIMATOR_NAMES
    assert len(class_names) == 52


def test_fixtures_hold_every_record_class():
    class_names = {entry["class"] for entry in iterate_stored_objects() if entry["kind"] == "record"}
    assert class_names == set(STORED_RECORD_NAMES.split())
    assert len(class_names) == 31


def test_fixtures_hold_a_skops_placeholder():
    content = (MODEL_DIRECTORY / "external_stacking.bagboost").read_bytes()
    assert b"bagboost.persistence.foreign" in content


def test_every_result_function_is_recorded_for_some_fixture():
    paths = [RESULT_DIRECTORY / f"{name}.json" for name in FIXTURE_NAMES]
    recorded_names = {name for path in paths for name in json.loads(path.read_text())}
    assert recorded_names - {"dataset"} == RESULT_FUNCTIONS.keys()
