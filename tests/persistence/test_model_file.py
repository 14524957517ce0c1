"""`save` and `load` reproduce a model, and `load` rejects invalid content that has a valid checksum."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import bagboost
from bagboost.exceptions import ModelFileError
from bagboost.persistence.container import read_container, write_container
from bagboost.persistence.model_file import load_with_metadata

RNG = np.random.default_rng(0)
X = pd.DataFrame({"x": RNG.normal(size=300), ("a", 1): RNG.choice(["p", "q", None], 300), 7: 1})
TARGETS = X["x"].to_numpy() + (X["a", 1] == "p").to_numpy()
LABELS = np.array(["low", "mid", "high"])[np.digitize(TARGETS, [0, 1])]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.bagboost"


@pytest.fixture(
    scope="module",
    params=[
        "BagBoostClassifier",
        "BagBoostRegressor",
        "GradientBoostingClassifier",
        "GradientBoostingRegressor",
    ],
)
def model(request):
    y = TARGETS if request.param.endswith("Regressor") else LABELS
    return getattr(bagboost, request.param)(n_estimators=10, random_state=0).fit(X, y)


@pytest.fixture
def tree():
    return bagboost.DecisionTreeRegressor(max_depth=2).fit(X, TARGETS)


def round_trip_model(model, path):
    bagboost.save(model, path)
    return bagboost.load(path)


def find_entry(document, **items):
    return next(entry for entry in document["objects"] if items.items() <= entry.items())


def find_estimator(document):
    return find_entry(document, kind="estimator")


def test_loaded_model_has_the_same_class_and_parameters(model, path):
    loaded = round_trip_model(model, path)
    assert type(loaded) is type(model)
    assert loaded.get_params() == model.get_params()


def test_loaded_model_predicts_identically(model, path):
    np.testing.assert_array_equal(round_trip_model(model, path).predict_values(X), model.predict_values(X))


def test_loaded_model_can_be_pickled(model, path):
    unpickled = pickle.loads(pickle.dumps(round_trip_model(model, path)))
    np.testing.assert_array_equal(unpickled.predict(X), model.predict(X))


def test_saving_a_loaded_model_gives_identical_bytes(model, path, tmp_path):
    bagboost.save(round_trip_model(model, path), tmp_path / "second.bagboost")
    assert (tmp_path / "second.bagboost").read_bytes() == path.read_bytes()


def test_metadata_is_restored(tree, path):
    metadata = {"owner": "risk", "versions": (1, 2)}
    bagboost.save(tree, path, metadata=metadata)
    assert load_with_metadata(path)[1] == metadata


def test_custom_loss_is_replaced_by_a_string(path):
    def compute_gradients(y, predictions):
        return predictions - y, np.ones_like(y)

    model = bagboost.GradientBoostingRegressor(loss=compute_gradients, n_estimators=5, early_stopping=False)
    loaded = round_trip_model(model.fit(X, TARGETS), path)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    assert loaded.loss == "custom"
    with pytest.raises(ValueError, match="loss"):
        loaded.fit(X, TARGETS)


def test_random_state_object_is_replaced_by_a_seed(path):
    model = bagboost.GradientBoostingRegressor(n_estimators=5, random_state=np.random.RandomState(0))
    assert isinstance(round_trip_model(model.fit(X, TARGETS), path).random_state, int)


def test_save_rejects_unfitted_model(path):
    with pytest.raises(NotFittedError):
        bagboost.save(bagboost.BagBoostClassifier(), path)


def test_custom_attribute_is_restored(tree, path):
    tree.owner_ = "risk"
    assert round_trip_model(tree, path).owner_ == "risk"


@pytest.mark.parametrize(
    ("edit_document", "message"),
    [
        (lambda document: find_estimator(document).update(tag="save"), "class 'save'"),
        (lambda document: find_estimator(document).update(tag="Schema"), "class 'Schema'"),
        (lambda document: find_entry(document, kind="record").update(tag="Path"), "class 'Path'"),
        (lambda document: find_estimator(document)["fields"].update(predict=1), "unknown .*'predict'"),
        (lambda document: find_estimator(document)["fields"].pop("target_shape"), "lacks .*'target_shape'"),
        (lambda document: find_estimator(document)["parameters"].update(depth=1), "unknown .*'depth'"),
        (lambda document: find_estimator(document)["parameters"].pop("max_depth"), "lacks .*'max_depth'"),
        (lambda document: find_entry(document, tag="Schema")["fields"].update(size=1), "unknown .*'size'"),
        (lambda document: find_entry(document, tag="Schema")["fields"].pop("has_missing"), "'has_missing'"),
        (lambda document: find_entry(document, kind="array").update(shape=[2**40]), "does not match"),
        (lambda document: find_entry(document, kind="array").update(dtype="|O8"), "cannot have the dtype"),
        (lambda document: find_entry(document, kind="array").update(n_bytes=2**40), "claims .* bytes"),
        (
            lambda document: find_entry(document, tag="Schema")["fields"].update(encoder_indices=[99] * 3),
            "inconsistent",
        ),
        (lambda document: document.update(model={"ref": 10**6}), "does not precede"),
        (lambda document: document.update(model=[1]), "not a valid model"),
        (lambda document: document.pop("objects"), "lacks 'objects'"),
    ],
)
def test_invalid_document_with_valid_checksum_is_rejected(tree, path, edit_document, message):
    bagboost.save(tree, path)
    _, document, payload = read_container(path)
    edit_document(document)
    write_container(path, document, [bytes(payload)])
    with pytest.raises(ModelFileError, match=message):
        bagboost.load(path)
