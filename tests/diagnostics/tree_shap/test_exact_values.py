"""TreeSHAP against a reference that enumerates all coalitions, and against the shap package."""

import collections
import functools
import itertools
import math

import numpy as np
import pytest
from scipy import sparse
from support import reference
from support.mixed_frames import make_mixed_frame

import bagboost as bb
from bagboost.engine.model.nodes import LEAF, MISSING_RIGHT, SUBSET

X, TARGETS = make_mixed_frame(400)
BAGBOOST_PARAMS = {"n_estimators": 2, "n_bags": 2, "learning_rate": 0.3, "random_state": 0}


def compute_expected_output(trees, root, node_index, features, known_features):
    """Return a subtree's cover-weighted mean output, given only the values of `known_features`."""
    node = trees.nodes[root + node_index]
    if node["kind"] == LEAF:
        return trees.values[node["child"]]

    def evaluate_child(side):
        return compute_expected_output(trees, root, node["child"] + side, features, known_features)

    if node["feature"] not in known_features:
        covers = trees.nodes["cover"][root + node["child"] :][:2].astype(float)
        return covers @ [evaluate_child(0), evaluate_child(1)] / covers.sum()
    value = features[node["feature"]]
    if node["kind"] == SUBSET:
        return evaluate_child(int(node["threshold"]) >> int(value) & 1)
    goes_right = node["kind"] == MISSING_RIGHT if np.isnan(value) else value > node["threshold"]
    return evaluate_child(int(goes_right))


def compute_shapley_values(players, value_function):
    value_function = functools.cache(value_function)
    n_players = len(players)
    return {
        player: sum(
            (value_function(frozenset({*coalition, player})) - value_function(frozenset(coalition)))
            / (n_players * math.comb(n_players - 1, size))
            for size in range(n_players)
            for coalition in itertools.combinations(players - {player}, size)
        )
        for player in players
    }


def compute_column_fractions(feature, schema, row):
    """Return {column: its fraction of `feature`}."""
    if not len(feature.terms):
        return {schema.source_columns[feature.source]: 1}
    terms = collections.Counter()
    for term in feature.terms:
        term_value = reference.evaluate_feature(feature._replace(terms=term[None]), row)
        terms[schema.source_columns[term["source"]]] += float(term_value)
    total = sum(terms.values())
    numerators = {column: term * total + term**2 / 32 for column, term in terms.items()}
    return {column: numerator / sum(numerators.values()) for column, numerator in numerators.items()}


def make_value_function(trees, root, features, fractions):
    """Return the value of a coalition of columns in the game that docs/explanations.md defines."""
    projections = {feature for feature, columns in fractions.items() if len(columns) > 1}

    def evaluate_coalition(coalition):
        known_features = {
            feature
            for feature, columns in fractions.items()
            if feature not in projections and columns.keys() <= coalition
        }

        def evaluate_projections(known_projections):
            return compute_expected_output(trees, root, 0, features, known_features | known_projections)

        gains = compute_shapley_values(projections, evaluate_projections)
        return evaluate_projections(set()) + sum(
            gain * fractions[feature].get(column, 0)
            for feature, gain in gains.items()
            for column in coalition
        )

    return evaluate_coalition


def compute_reference_values(trees, schema, row, rotated_row=None, rotated_definitions=None):
    """Return the Shapley values of one encoded row, as [column, output]."""
    tree_row = row if rotated_row is None else rotated_row
    features = [reference.evaluate_feature(feature, tree_row) for feature in trees.derived_features]
    definitions = list(trees.derived_features)
    if rotated_definitions is not None:
        definitions = [rotated_definitions[feature.source] for feature in trees.derived_features]
    values = np.zeros((schema.n_columns, trees.n_outputs))
    for root, stop in itertools.pairwise(trees.roots):
        nodes = trees.nodes[root:stop]
        used_features = set(nodes["feature"][nodes["kind"] != LEAF].tolist())
        fractions = {
            index: compute_column_fractions(definitions[index], schema, row) for index in used_features
        }
        value_function = make_value_function(trees, root, features, fractions)
        values += list(compute_shapley_values(set(range(schema.n_columns)), value_function).values())
    return values


def encode_row(estimator, index):
    return estimator.schema_.encode_one(X.iloc[index].to_dict())


def get_matrix_row(matrix, index):
    return np.array([matrix.get_column(feature)[index] for feature in range(matrix.n_features)])


@pytest.mark.parametrize(
    "estimator",
    [
        bb.BagBoostClassifier(**BAGBOOST_PARAMS, max_depth=4, projections=False),
        bb.GradientBoostingClassifier(
            n_estimators=1, max_depth=4, multi_strategy="one_output_per_tree", projections=False
        ),
        bb.DecisionTreeClassifier(max_depth=9),
    ],
)
def test_axis_aligned_trees_match_reference(estimator):
    trees = estimator.fit(X, TARGETS["three"]).model_.to_additive_trees().trees
    explanation = bb.explain(estimator, X)
    assert explanation.is_exact
    assert not explanation.values[:, X.columns.get_loc("constant")].any()
    for index in (0, 77, 399):
        expected = compute_reference_values(trees, estimator.schema_, encode_row(estimator, index))
        np.testing.assert_allclose(explanation.values[index], expected, atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(("target", "max_depth"), [("number", 4), ("pair", 3)])
def test_oblique_trees_match_reference(target, max_depth):
    estimator = bb.BagBoostRegressor(**BAGBOOST_PARAMS, max_depth=max_depth, projections=True)
    model = estimator.fit(X, TARGETS[target]).model_.to_additive_trees()
    term_counts = np.diff(model.trees.derived_features.term_starts)
    assert term_counts.min() == 0
    assert term_counts.max() > 4
    values = bb.explain(estimator, X).values.reshape(*X.shape, -1)
    for index in (0, 97):
        expected = compute_reference_values(model.trees, estimator.schema_, encode_row(estimator, index))
        np.testing.assert_allclose(values[index], expected * model.factor, atol=1e-6)  # terms are float32


def test_rotation_forest_matches_reference():
    forest = bb.RotationForestClassifier(n_estimators=1, max_depth=4, random_state=1).fit(X, TARGETS["three"])
    matrix = forest.encode_features(X)
    (rotated_matrix,) = forest.model_.iterate_rotated_features(matrix)
    expected = compute_reference_values(
        forest.trees_,
        forest.schema_,
        get_matrix_row(matrix, 40),
        get_matrix_row(rotated_matrix, 40),
        forest.model_.get_derived_features(0),
    )
    np.testing.assert_allclose(bb.explain(forest, X).values[40], expected, atol=1e-6)


def test_deep_forest_matches_shap():
    import shap
    from sklearn.ensemble import RandomForestClassifier

    rows = np.random.default_rng(0).normal(size=(1500, 12))
    external_forest = RandomForestClassifier(3, random_state=0).fit(rows, np.arange(1500) % 3)
    explanation = bb.explain(bb.from_model(external_forest), rows[:70])
    expected = shap.TreeExplainer(external_forest)(rows[:70])
    np.testing.assert_allclose(explanation.values, expected.values, atol=1e-7)
    np.testing.assert_allclose(explanation.base, expected.base_values, atol=1e-7)


def test_path_with_many_players_keeps_precision():
    rows = sparse.eye_array(150, format="csr")
    tree = bb.DecisionTreeRegressor().fit(rows, 1.1 ** np.arange(150) / 1e5)
    np.testing.assert_allclose(bb.explain(tree, rows).output, tree.predict(rows), atol=1e-11)
