"""Random tree ensembles that use every kind of split, and rows that lie on their thresholds."""

import numpy as np

from bagboost.engine.matrix.derived_features import OBLIQUE_SOURCE, TERM, DerivedFeature, DerivedFeatures
from bagboost.engine.model.nodes import MISSING_LEFT, MISSING_RIGHT, NODE, SUBSET
from bagboost.engine.model.tree_ensemble import TreeEnsemble

N_FEATURES = 5
N_VALUE_ROWS = 50
_N_CODES = 21
_SUBSET_FEATURE = 2
_SPECIAL_VALUES = [-np.inf, np.inf, 0.0, 1e-300, 1 + 2.0**-30]


def make_random_trees(rng, n_trees, n_splits, n_outputs):
    """Features 0 and 1 are numeric, 2 is categorical, 3 is a lookup table of 2, and 4 is a projection."""
    trees = [_make_random_nodes(rng, n_splits) for _ in range(n_trees)]
    table = np.append(np.nan, rng.normal(size=_N_CODES - 1))
    terms = np.array([(0.3, 0.5, 1, 0, 0, 0.6), (0, 1, 2, 1, _N_CODES, -0.4)], TERM)
    features = [
        DerivedFeature(0),
        DerivedFeature(1),
        DerivedFeature(2),
        DerivedFeature(2, table),
        DerivedFeature(OBLIQUE_SOURCE, np.append(9, table), terms),
    ]
    return TreeEnsemble(
        np.concatenate(trees, dtype=NODE),
        np.arange(n_trees + 1) * (2 * n_splits + 1),
        rng.normal(size=(N_VALUE_ROWS, n_outputs)),
        DerivedFeatures.from_features(features),
    )


def _make_random_nodes(rng, n_splits):
    nodes = np.zeros(2 * n_splits + 1, NODE)
    leaves = [0]
    for child in range(1, len(nodes), 2):
        node = nodes[leaves.pop(rng.integers(len(leaves)))]
        node["feature"] = rng.integers(N_FEATURES)
        node["child"] = child
        node["threshold"] = rng.choice(_SPECIAL_VALUES) if rng.random() < 0.1 else rng.normal()
        if node["feature"] == _SUBSET_FEATURE:
            node["kind"] = SUBSET
            node["threshold"] = rng.integers(2**_N_CODES)
        else:
            node["kind"] = rng.integers(MISSING_LEFT, MISSING_RIGHT + 1)
        leaves += [child, child + 1]
    nodes["child"][leaves] = rng.integers(N_VALUE_ROWS, size=len(leaves))
    nodes["cover"] = rng.random(len(nodes)) / 10
    return nodes


def make_threshold_rows(rng, trees, dtype=np.float64, n_rows=90):
    """Return rows whose numeric values are thresholds, their adjacent floats, special values or NaN."""
    values = np.append(trees.nodes["threshold"], [*_SPECIAL_VALUES, np.nan, np.nan]).astype(dtype)
    neighbors = [np.nextafter(values, dtype(direction)) for direction in (np.inf, -np.inf)]
    numeric_columns = rng.choice(np.concatenate([values, *neighbors]), (n_rows, 2))
    return np.column_stack([numeric_columns, rng.integers(_N_CODES, size=n_rows)]).astype(dtype)
