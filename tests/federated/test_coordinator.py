"""A federated fit equals the local fit on all rows, or raises an error that names the cause."""

import multiprocessing
import os
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from support.federation import (
    COLUMNS,
    FAST_PARAMS,
    LABELS,
    N_ROWS,
    PARTY_OFFSETS,
    TARGETS,
    WEIGHTS,
    X,
    make_booster,
    make_parties,
    make_party,
    truncate_values,
)
from support.partitions import assert_same_trees

import bagboost
from bagboost import federated
from bagboost.engine.parallel.collective import LocalCollective
from bagboost.federated import FederationError
from bagboost.training.training_set import TrainingSet


@pytest.fixture
def sketched_local_bins(monkeypatch):
    """Make local fits compute their bins from the same approximate values as federated fits.

    They also skip the search for category interactions, which parties do not run.
    """
    monkeypatch.setattr(TrainingSet, "add_interaction_features", lambda _, encoded, *__: encoded)
    monkeypatch.setattr(
        LocalCollective,
        "gather_values",
        lambda _, operation, *arguments: truncate_values(operation(*arguments)),
    )


def assert_same_predictor(actual, expected, table=X):
    assert_same_trees(actual, expected)
    np.testing.assert_array_equal(actual.predict_values(table), expected.predict_values(table))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "weights"),
    [
        (make_booster(projections=True, early_stopping=True), None),
        (make_booster(multi_strategy="one_output_per_tree", class_weight="balanced"), WEIGHTS),
        (
            bagboost.GradientBoostingRegressor(**FAST_PARAMS, loss="huber", max_leaf_nodes=6, verbose=True),
            WEIGHTS,
        ),
        (bagboost.GradientBoostingRegressor(**FAST_PARAMS, loss="quantile", quantile=[0.2, 0.8]), None),
        (bagboost.GradientBoostingRegressor(**FAST_PARAMS, loss="gamma", subsample=0.6), None),
        (bagboost.BagBoostClassifier(n_bags=2, **FAST_PARAMS), None),
        (bagboost.BagBoostRegressor(n_bags=2, **FAST_PARAMS), WEIGHTS),
        (bagboost.BagBoostRegressor(n_bags=2, loss="absolute_error", **FAST_PARAMS), None),
        (bagboost.RandomForestClassifier(max_depth=5, bootstrap="balanced", **FAST_PARAMS), None),
        (bagboost.RandomForestRegressor(max_leaf_nodes=9, **FAST_PARAMS), WEIGHTS),
        (bagboost.ExtraTreesClassifier(max_depth=4, **FAST_PARAMS), WEIGHTS),
    ],
    ids=lambda value: type(value).__name__,
)
def test_model_equals_the_local_fit_with_the_same_bins(model, weights, sketched_local_bins, tmp_path):
    y = LABELS if is_classifier(model) else TARGETS
    bagboost.save(federated.fit(clone(model), make_parties(y, weights)), tmp_path / "model")
    assert_same_predictor(bagboost.load(tmp_path / "model"), clone(model).fit(X, y, weights))


@pytest.mark.slow
@pytest.mark.parametrize("secure", [True, False])
def test_integer_columns_get_exactly_the_local_bins(secure):
    table = np.column_stack([np.round(X.level * 100), X.rare, np.arange(N_ROWS) % 3])
    actual = federated.fit(make_booster(), make_parties(table=table, columns=3, secure=secure))
    assert_same_predictor(actual, make_booster().fit(table, LABELS), table)


def test_parties_serve_a_warm_start_after_a_fit(sketched_local_bins):
    parties = make_parties()
    actual = federated.fit(make_booster(warm_start=True), parties)
    federated.fit(actual.set_params(n_estimators=9), parties)
    expected = make_booster(warm_start=True).fit(X, LABELS).set_params(n_estimators=9).fit(X, LABELS)
    assert_same_predictor(actual, expected)


@pytest.mark.slow
def test_date_column_is_learned_despite_a_target_outlier():
    days = pd.to_timedelta(np.random.default_rng(0).integers(0, 700, N_ROWS), "D")
    table = pd.DataFrame({"day": pd.Timestamp("2024-01-01") + days})
    y = np.where(table.day.dt.day_of_week > 4, 2.0, 1.0) + np.where(table.day > "2025-03-01", 2.0, 0.0)
    parties = make_parties(np.where(np.arange(N_ROWS) == 7, 1e9, y), table=table, columns={"day": "date"})
    with pytest.warns(UserWarning, match="The target has 1e"):
        model = federated.fit(bagboost.GradientBoostingRegressor(n_estimators=9, learning_rate=0.5), parties)
    assert model.score(table, y) > 0.98


def serve_party(connection, start, stop, max_requests):
    party = make_party(start, stop, secret=b"known only to the parties")
    for _ in range(max_requests):
        connection.send_bytes(party(connection.recv_bytes()))
    os._exit(1)


@pytest.fixture
def start_party_process():
    """A function that starts a party in a new process, and returns its transport."""
    context = multiprocessing.get_context("fork")
    processes = []

    def start_process(start, stop, max_requests=10**6):
        parent_end, child_end = context.Pipe()
        process = context.Process(
            target=serve_party, args=(child_end, start, stop, max_requests), daemon=True
        )
        process.start()
        processes.append(process)
        child_end.close()

        def send_request(request):
            parent_end.send_bytes(request)
            return parent_end.recv_bytes()

        return send_request

    yield start_process
    for process in processes:
        process.kill()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_model_from_party_processes_survives_a_dropout_in_a_refit(sketched_local_bins, start_party_process):
    expected = make_booster().fit(X, LABELS)
    transports = [start_party_process(start, stop) for start, stop in pairwise(PARTY_OFFSETS)]
    failing_transport = start_party_process(500, 900, max_requests=70)
    model = federated.fit(make_booster(), transports)
    assert_same_predictor(model, expected)
    with pytest.raises(FederationError, match="Party 'e' dropped out"):
        federated.fit(model, dict(zip("abcde", transports, strict=True)) | {"e": failing_transport})
    assert_same_predictor(model, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": COLUMNS | {"color": ["red", "green", "blue", "pink"]}}, "differ in their columns"),
        ({"classes": ["a", "b", "c"]}, "differ in their classes"),
        ({"secure": False}, "differ in their value of secure"),
        ({"secret": bytes(16)}, "same secret"),
        ({"min_parties": 3}, "min_parties is 3"),
    ],
)
def test_parties_with_different_settings_are_rejected(options, message):
    with pytest.raises(FederationError, match=message):
        federated.fit(make_booster(), [make_party(0, 400), make_party(400, 900, **options)])


def test_parties_with_different_target_shapes_are_rejected():
    parties = [make_party(0, 9, TARGETS), make_party(9, 99, np.c_[TARGETS, TARGETS])]
    with pytest.raises(FederationError, match="targets differ in shape"):
        federated.fit(bagboost.BagBoostRegressor(), parties)


def test_empty_party_does_not_count_towards_min_parties():
    with pytest.raises(FederationError, match="min_parties is 2"):
        federated.fit(make_booster(), [make_party(0, 0), make_party(0, 900)])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (bagboost.AdaBoostClassifier(), "fuse"),
        (bagboost.RandomForestClassifier(), "max_depth"),
        (bagboost.GradientBoostingRegressor(), "use a classifier"),
        (make_booster(loss=lambda y, raw: (raw, raw)), "never sent"),
        (make_booster(class_weight={"a": 0}), "Remove the rows of that class"),
    ],
)
def test_unsupported_estimator_is_rejected(model, message):
    with pytest.raises(ValueError, match=message):
        federated.fit(model, make_parties())


@pytest.mark.parametrize(
    ("make_argument", "message"),
    [
        (lambda: [make_party(0, 9)] * 2, "twice"),
        (lambda: [make_party(0, 0)], "No party has a row"),
        (lambda: [X], "parties must list"),
    ],
)
def test_invalid_parties_argument_is_rejected(make_argument, message):
    with pytest.raises(ValueError, match=message):
        federated.fit(make_booster(), make_argument())


def test_target_outside_the_loss_domain_is_reported_without_its_value():
    with pytest.raises(FederationError, match=r"too low for this loss; choose another\.$"):
        federated.fit(bagboost.GradientBoostingRegressor(loss="poisson"), make_parties(TARGETS - 1))
