from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import reference
from support.random_trees import N_FEATURES, N_VALUE_ROWS, make_random_trees, make_threshold_rows

from bagboost.engine.model.nodes import LEAF, SUBSET
from bagboost.engine.model.tree_ensemble import TreeEnsemble


@pytest.fixture
def ensembles():
    rng = np.random.default_rng(0)
    return [
        make_random_trees(rng, n_trees=3, n_splits=4, n_outputs=2),
        make_random_trees(rng, n_trees=2, n_splits=1, n_outputs=2),
    ]


def test_concatenate_merges_equal_features(ensembles):
    # The three plain columns are shared; each ensemble has its own lookup table and projection.
    assert len(TreeEnsemble.concatenate(ensembles).derived_features) == 7


def test_selecting_from_concatenation_recovers_weighted_ensembles(ensembles):
    first, second = ensembles
    X = make_threshold_rows(np.random.default_rng(0), first)
    trees = TreeEnsemble.concatenate(ensembles, [1, 0.5])
    assert_array_equal(
        reference.predict_values(trees.select_trees([0, 1, 2]), X), reference.predict_values(first, X)
    )
    assert_array_equal(
        reference.predict_values(trees.select_trees([3, 4]), X), reference.predict_values(second, X) / 2
    )
    assert not reference.predict_values(trees.select_trees([]), X).any()


@pytest.mark.parametrize(
    ("field", "is_leaf", "value"),
    [
        *(("child", False, child) for child in (0, -1, 2, 3, 10**6)),
        *(("child", True, child) for child in (-1, N_VALUE_ROWS)),
        *(("feature", is_leaf, feature) for is_leaf in (False, True) for feature in (-1, N_FEATURES)),
        ("kind", False, SUBSET + 1),
        ("kind", False, LEAF),
        ("threshold", False, np.nan),
    ],
)
def test_invalid_node_is_rejected(field, is_leaf, value):
    trees = make_random_trees(np.random.default_rng(0), n_trees=2, n_splits=5, n_outputs=1)
    nodes = trees.nodes.copy()
    nodes[field][np.argmax((nodes["kind"] == LEAF) == is_leaf)] = value
    with pytest.raises(ValueError, match=r"node .* out of range"):
        replace(trees, nodes=nodes)
