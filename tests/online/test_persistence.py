"""Saving, loading and resuming online estimators."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from support.streams import (
    MODELS,
    SMALL_GRACE_TREE,
    X,
    Y,
    train_in_batches,
)

import bagboost


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_saved_or_pickled_model_resumes(model, tmp_path):
    partial_model = train_in_batches(model, [0, 1650])
    expected = train_in_batches(model, [0, len(X)]).predict_proba(X)
    bagboost.save(partial_model, tmp_path / "model.bagboost")
    for restored_model in (
        bagboost.load(tmp_path / "model.bagboost"),
        pickle.loads(pickle.dumps(partial_model)),
    ):
        np.testing.assert_array_equal(
            restored_model.partial_fit(X[1650:], Y[1650:]).predict_proba(X), expected
        )


@pytest.mark.parametrize(("column", "value"), [(0, 10**6), (0, -1), (1, 0), (1, 10**6)])
def test_load_rejects_node_index_out_of_range(column, value, tmp_path):
    model = train_in_batches(SMALL_GRACE_TREE, [0, 600])
    model.tree_.nodes[0, column] = value
    bagboost.save(model, tmp_path / "model.bagboost")
    with pytest.raises(ValueError, match="nodes"):
        bagboost.load(tmp_path / "model.bagboost")


def test_schema_rejects_inconsistent_slots():
    model = train_in_batches(SMALL_GRACE_TREE, [0, 600])
    with pytest.raises(ValueError, match="slots"):
        replace(model.incremental_schema_, slot_columns=(0,))


def test_tree_rejects_schema_with_fewer_features():
    model = train_in_batches(SMALL_GRACE_TREE, [0, 600])
    model.tree_ = train_in_batches(SMALL_GRACE_TREE, [0, 2000]).tree_
    with pytest.raises(ValueError, match="features"):
        model.predict(X)
