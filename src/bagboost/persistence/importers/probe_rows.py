"""Generation of the rows on which an imported model is compared with the original.

Rows are float64 [row, column]. NaN is a missing value. A categorical column holds the index of a category,
or the number of categories for an unseen one.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from bagboost.engine.model.nodes import LEAF, SUBSET
from bagboost.persistence.importers.parsed_model import ParsedModel

N_RANDOM_ROWS = 1_000
_MIN_ROWS = 8
_MAX_ROWS = 30_000
_MAX_CELLS = 5_000_000
_MAX_VALUE = float(np.finfo(np.float32).max)  # XGBoost and scikit-learn's trees reject larger values
_LEFT = 0
_RIGHT = 1


def generate_probe_rows(model: ParsedModel) -> np.ndarray:
    """Return random rows, followed by rows that reach each split and take each of its branches.

    If the splits need more than `_MAX_ROWS` rows or `_MAX_CELLS` cells, trees are sampled at random.
    """
    rng = np.random.default_rng(0)
    max_rows = int(np.clip(_MAX_CELLS // model.columns.count, _MIN_ROWS, _MAX_ROWS))
    max_categories = max(map(len, model.columns.categories.values()), default=0)
    # Each category needs a row, and so do the missing value and the unseen category.
    n_random_rows = min(max(N_RANDOM_ROWS, max_categories + 2), max_rows // 2)
    random_rows = _generate_random_rows(model, n_random_rows, rng)
    split_rows = (
        row
        for tree_index in rng.permutation(len(model.trees))
        for row in _generate_split_rows(model, tree_index, rng.choice(random_rows), rng)
    )
    rows = np.vstack([random_rows, *islice(split_rows, max_rows - n_random_rows)])
    rows[np.abs(rows) > _MAX_VALUE] = np.nan
    if not model.interface.accepts_missing:
        rows[np.isnan(rows)] = 0
    return rows


def _generate_random_rows(model: ParsedModel, n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """Combine values at and near each column's thresholds, zeros, missing values and all categories."""
    rows = rng.choice([np.nan, 0.0, 1.0, -1.0], (n_rows, model.columns.count))
    split_columns, thresholds = _sample_thresholds(model, n_rows, rng)
    candidates = [
        rows[:, split_columns],
        thresholds,
        np.nextafter(thresholds, np.inf),
        np.floor(thresholds),
        np.ceil(thresholds),
        thresholds * rng.uniform(0.5, 1.5, thresholds.shape),
    ]
    rows[:, split_columns] = np.choose(rng.integers(len(candidates), size=thresholds.shape), candidates)
    for column, categories in model.columns.categories.items():
        indices = [np.nan, *range(len(categories))]
        if model.interface.accepts_unseen_categories and model.interface.accepts_missing:
            indices.append(len(categories))
        rows[:, column] = rng.permutation(np.resize(rng.permutation(indices), n_rows))
    return rows


def _sample_thresholds(
    model: ParsedModel, n_rows: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns that have splits, and random thresholds of theirs as [row, split column]."""
    nodes = model.trees.nodes
    splits = nodes[(nodes["kind"] != LEAF) & (np.abs(nodes["threshold"]) <= _MAX_VALUE)]
    columns = model.trees.derived_features.sources[splits["feature"]]
    order = np.argsort(columns, kind="stable")
    split_columns, offsets, counts = np.unique(columns[order], return_index=True, return_counts=True)
    split_indices = offsets + rng.integers(counts, size=(n_rows, len(split_columns)))
    return split_columns, splits["threshold"][order][split_indices]


def _generate_split_rows(
    model: ParsedModel, tree_index: int, root_row: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """For each split, yield rows that reach it with a left value, a right value, NaN and zero."""
    trees = model.trees
    nodes = trees.nodes[trees.roots[tree_index] : trees.roots[tree_index + 1]]
    # The third item maps a categorical column to the mask of the categories that reach the node.
    stack: list[tuple[int, np.ndarray, dict[int, np.ndarray]]] = [(0, root_row, {})]
    while stack:
        node_index, row, reachable = stack.pop()
        node = nodes[node_index]
        if node["kind"] == LEAF:
            continue
        feature = trees.derived_features[node["feature"]]
        column = feature.source
        values = [node["threshold"], np.nextafter(node["threshold"], np.inf), np.nan]
        child_reachable = [reachable, reachable]
        if column in model.columns.categories:
            goes_right = _compute_right_mask(node, feature.table, len(model.columns.categories[column]))
            for side in (_LEFT, _RIGHT):
                mask = (goes_right == side) & reachable.get(column, True)
                values[side] = rng.choice(np.flatnonzero(mask)) if mask.any() else np.nan
                child_reachable[side] = reachable | {column: mask}
        else:
            values.append(0.0)
        rows = np.tile(row, (len(values), 1))
        rows[:, column] = values
        yield from rows
        stack += [(node["child"] + side, rows[side], child_reachable[side]) for side in (_LEFT, _RIGHT)]


def _compute_right_mask(node: np.void, lookup_table: np.ndarray, n_categories: int) -> np.ndarray:
    """Return the mask of the categories that `node` sends right. Code 0, the missing value, is excluded."""
    indices = np.arange(n_categories)
    if node["kind"] == SUBSET:
        return (int(node["threshold"]) >> (indices + 1)) & 1 == 1
    if len(lookup_table):
        return lookup_table[1:] > node["threshold"]
    return indices > node["threshold"]  # an ordered column is split on the rank
