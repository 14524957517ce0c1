"""Shapley values of a sum of trees, with the columns of the user's table as players.

All tree features that are derived from one column form one player. A projection of several columns is an
oblique player with one component per column. Its value is divided among the components by fractions that
depend on the row and sum to 1.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bagboost.data.schema.schema import Schema
from bagboost.diagnostics.tree_shap.quadrature import compute_player_values
from bagboost.diagnostics.tree_shap.traversal_state import BLOCK_SIZE, NO_COMPONENT, ShapEnsemble
from bagboost.engine.matrix.derived_features import OBLIQUE_SOURCE, DerivedFeature, DerivedFeatures
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.matrix.matrix_reader import MatrixView, ObliqueEvaluator
from bagboost.engine.model.tree_ensemble import TreeEnsemble
from bagboost.engine.parallel.thread_pool import ThreadPool, split_range

# Rows times nodes. A job then takes a fraction of a second, so that Ctrl-C is handled promptly.
_MAX_NODE_VISITS_PER_JOB = 100_000_000
_MAX_ROWS_PER_JOB = 2048
_DAMPING = 1 / 32  # bounds each fraction by (1 + sqrt(1 + 1 / _DAMPING)) / 2, which is 3.4
_TINY = 1e-24


class TransformedFeatures(NamedTuple):
    """The features of trees that do not read the schema's features directly."""

    matrix: FeatureMatrix
    definitions: list[DerivedFeature]  # each feature of `matrix`, in terms of the schema's features


class _Players:
    """The mapping from tree features to players, and from players to table columns."""

    def __init__(self, features: list[DerivedFeature], schema: Schema) -> None:
        feature_columns = [_find_source_columns(feature, schema) for feature in features]
        oblique_features = [index for index, columns in enumerate(feature_columns) if len(columns) > 1]
        # Sorting by these keys puts the column players first, in column order.
        sort_keys = np.array([columns[0] for columns in feature_columns], np.int64)
        sort_keys[oblique_features] = schema.n_columns + np.arange(len(oblique_features))
        player_keys, self.feature_players = np.unique(sort_keys, return_inverse=True)
        self._player_columns = player_keys[player_keys < schema.n_columns]  # [column player]
        self._oblique_columns = [feature_columns[index] for index in oblique_features]
        component_offsets = np.cumsum([0, *map(len, self._oblique_columns)])
        self._component_slices = [slice(start, stop) for start, stop in pairwise(component_offsets)]
        components = [
            _select_column_terms(features[index], schema, column)
            for index in oblique_features
            for column in feature_columns[index]
        ]
        self._component_evaluator = ObliqueEvaluator(DerivedFeatures.from_features(components))
        self._component_weights = np.array([abs(component.terms["weight"]).sum() for component in components])

    def build_component_indices(self) -> np.ndarray:
        """Return `ShapEnsemble.component_indices`."""
        indices = np.full((len(self._oblique_columns), len(self._player_columns)), NO_COMPONENT)
        for player, columns in enumerate(self._oblique_columns):
            _, column_players, offsets = np.intersect1d(
                self._player_columns, columns, assume_unique=True, return_indices=True
            )
            indices[player, column_players] = self._component_slices[player].start + offsets
        return indices

    def compute_component_fractions(self, matrix: FeatureMatrix) -> np.ndarray:
        """Return each component's fraction of its projection, as [component, row]."""
        if not self._oblique_columns:
            return np.empty((0, matrix.n_rows))
        terms = self._component_evaluator.compute_projections(matrix)
        return np.vstack(
            [
                compute_term_fractions(terms[components], self._component_weights[components])
                for components in self._component_slices
            ]
        )

    def assign_to_columns(self, player_values: np.ndarray, fractions: np.ndarray, out: np.ndarray) -> None:
        """Distribute `player_values[player, output, row]` over `out[column, output, row]`, which is zero."""
        n_column_players = len(self._player_columns)
        out[self._player_columns] = player_values[:n_column_players]
        for columns, components, values in zip(
            self._oblique_columns, self._component_slices, player_values[n_column_players:], strict=True
        ):
            out[columns] += fractions[components, None] * values


def compute_column_values(
    trees: TreeEnsemble,
    schema: Schema,
    matrix: FeatureMatrix,
    n_threads: int,
    transformed: TransformedFeatures | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the Shapley values as [row, column, output], and the trees' expected sum as [output].

    `matrix` holds the features of `schema`. The trees read it, or `transformed` if that is given.
    """
    if transformed is None:
        players = _Players(list(trees.derived_features), schema)
        tree_matrix = MatrixView(matrix)
    else:
        players = _Players(
            [transformed.definitions[feature.source] for feature in trees.derived_features], schema
        )
        tree_matrix = MatrixView(transformed.matrix)
    ensemble = ShapEnsemble(trees, players.feature_players, players.build_component_indices())
    values = np.zeros((matrix.n_rows, schema.n_columns, trees.n_outputs))

    def explain_rows(row_range: tuple[int, int]) -> None:
        start, stop = row_range
        fractions = players.compute_component_fractions(matrix.slice_rows(start, stop))
        player_values = compute_player_values(ensemble, tree_matrix, start, stop, fractions)
        players.assign_to_columns(player_values, fractions, values[start:stop].transpose(1, 2, 0))

    n_node_visits = matrix.n_rows * len(trees.nodes)
    min_jobs = max(n_node_visits // _MAX_NODE_VISITS_PER_JOB, matrix.n_rows // _MAX_ROWS_PER_JOB)
    n_jobs = n_threads * (1 + min_jobs // n_threads)
    with ThreadPool(n_threads) as thread_pool:
        thread_pool.map(explain_rows, split_range(matrix.n_rows, n_jobs, BLOCK_SIZE))
    return values, ensemble.expected_values


def _find_source_columns(feature: DerivedFeature, schema: Schema) -> np.ndarray:
    """Return the sorted indices of the table columns that `feature` reads."""
    sources = feature.terms["source"] if len(feature.terms) else feature.source
    return np.unique(schema.source_columns[sources])


def _select_column_terms(projection: DerivedFeature, schema: Schema, column: int) -> DerivedFeature:
    """Return the projection of those terms of `projection` that read `column`."""
    terms = projection.terms
    return DerivedFeature(
        OBLIQUE_SOURCE, projection.table, terms[schema.source_columns[terms["source"]] == column]
    )


def compute_term_fractions(terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each column's fraction of a projection, from `terms[column, row]`. A row's fractions sum to 1.

    A term divided by the sum of the terms is exact for a model that is linear in the projection, but diverges
    when the terms cancel. That ratio, weighted by the squared sum, is therefore averaged with the term's
    fraction of the sum of squares. If every term is 0, the projection's `weights[column]` decide.
    """
    terms = terms.astype(np.float64)
    numerators = terms * terms.sum(axis=0) + _DAMPING * terms**2 + _TINY * (weights[:, None] ** 2.0 + _TINY)
    return numerators / numerators.sum(axis=0)
