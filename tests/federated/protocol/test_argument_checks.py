"""A party rejects operations outside its allowlist, and any index that would take a kernel out of bounds."""

import numpy as np
import pytest

import bagboost
from bagboost import federated
from bagboost.federated import FederationError, Party
from bagboost.federated.protocol.messages import TARGETS_ID, ValueHandle, decode_message, encode_message
from bagboost.objectives import LogLossObjective, SquaredErrorObjective

X = np.random.default_rng(0).integers(40, size=(300, 3)).astype(float)
Y = (X[:, 0] + X[:, 1]) // 30
COLUMNS = {"a": "number", "b": "number", "c": range(40)}
MODEL_FACTORIES = {
    "booster": lambda: bagboost.GradientBoostingClassifier(n_estimators=2, projections=True, random_state=0),
    "median": lambda: bagboost.GradientBoostingRegressor(loss="absolute_error", n_estimators=1),
    "forest": lambda: bagboost.RandomForestClassifier(1, max_depth=3, random_state=0),
}
SPLIT_TASK = {"kind": 1, "feature": 0, "left_child": 1, "histogram_node": 1}


def fit_with_modified_call(model_name, operation_name, modify_call):
    """Fit with one party, passing the first call of a partition or shard operation through `modify_call`."""
    classes = None if model_name == "median" else [0, 1, 2]
    party = Party(X, Y, columns=COLUMNS, classes=classes, min_parties=1)
    is_modified = False

    def send_request(request):
        nonlocal is_modified
        fields = decode_message(request)
        for index, (name, arguments, result_id) in enumerate(fields.get("calls", [])):
            if not is_modified and operation_name == (arguments[1] if name == "call_shards" else name):
                is_modified = True
                fields["calls"][index] = modify_call(name, list(arguments), result_id)
                return party(encode_message(**fields))
        return party(request)

    federated.fit(MODEL_FACTORIES[model_name](), [send_request])


def set_argument(index, replacement):
    """Return a `modify_call` that sets an argument to a value, or to a function of its original value."""

    def modify_call(name, arguments, result_id):
        arguments[index] = replacement(arguments[index]) if callable(replacement) else replacement
        return name, arguments, result_id

    return modify_call


def set_first_record(**fields):
    def modify_records(records):
        for name, value in fields.items():
            records[name][0] = value
        return records

    return modify_records


def set_first_bin_mapper(**fields):
    return lambda bin_mappers: [bin_mappers[0]._replace(**fields), *bin_mappers[1:]]


def set_invalid_source(bin_mappers):
    return set_first_bin_mapper(derived_feature=bin_mappers[0].derived_feature._replace(source=3))(
        bin_mappers
    )


def set_invalid_term(projections):
    return [projections[0]._replace(terms=set_first_record(source=3)(projections[0].terms))]


def assert_rejected(model_name, operation_name, modify_call, message):
    with pytest.raises(FederationError, match=f"rejected the request: .*{message}"):
        fit_with_modified_call(model_name, operation_name, modify_call)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("os.getcwd", []), ("get_item", [ValueHandle(TARGETS_ID), 0])],
    ids=["unknown", "result_must_stay_with_the_party"],
)
def test_partition_operation_outside_the_allowlist_is_rejected(name, arguments):
    assert_rejected("forest", "count_codes", lambda *_: (name, arguments, None), "not in the allowlist")


@pytest.mark.parametrize(
    ("index", "replacement", "message"),
    [
        (1, "__init__", "not in the allowlist"),
        (1, "assign_leaves", "not in the allowlist"),
        (0, ValueHandle(TARGETS_ID), "not a shard"),
        (2, set_first_record(histogram_node=5), "sums an unknown node"),
        (2, set_first_record(slot=-1), "no histogram slot"),
        (2, set_first_record(**SPLIT_TASK | {"feature": 99}), "kind or feature is out of range"),
        (2, set_first_record(**SPLIT_TASK, node=3), "node or child is out of range"),
        (2, set_first_record(kind=1, feature=0, left_child=15), "node or child is out of range"),
        (2, np.zeros(7, np.int64), "tasks has the wrong dtype or shape"),
    ],
)
def test_invalid_histogram_request_is_rejected(index, replacement, message):
    assert_rejected("forest", "build_histograms", set_argument(index, replacement), message)


@pytest.mark.parametrize(
    ("replacement", "message"),
    [
        (set_first_bin_mapper(n_bins=5), "edges do not match n_bins"),
        (set_first_bin_mapper(n_bins=257), "n_bins is out of range"),
        (set_first_bin_mapper(default_bin=999), "default_bin is out of range"),
        (set_first_bin_mapper(n_bins=4, edges=np.array([2.0, 1])), "edges are not sorted"),
        (set_invalid_source, "source column is out of range"),
        ([], "bin_mappers is empty"),
    ],
)
def test_invalid_bin_mappers_are_rejected(replacement, message):
    assert_rejected("forest", "bin_partition", set_argument(1, replacement), message)


@pytest.mark.parametrize(
    ("operation_name", "index", "replacement", "message"),
    [
        ("load_rows", 2, np.ones(301), "weights or labels has the wrong"),
        ("load_rows", 3, np.full(300, 3, np.int32), "class code is out of range"),
        ("load_rows", 4, np.ones((300, 4)), "targets has the wrong"),
        ("extend_binned_rows", 2, lambda counts: np.full_like(counts, 2), "exceeds its n_bins"),
        ("create_tree_shards", 3, 0, "max_leaves is out of range"),
        ("draw_bootstrap_weights", 0, (range(300), np.ones(2), None, None), "wrong row count"),
        ("encode_partition", 0, None, "schema differs"),
    ],
)
def test_invalid_forest_argument_is_rejected(operation_name, index, replacement, message):
    assert_rejected("forest", operation_name, set_argument(index, replacement), message)


@pytest.mark.parametrize(
    ("operation_name", "index", "replacement", "message"),
    [
        ("create_boosting_shards", 7, np.ones(9999, np.float32), "wrong row count"),
        ("create_boosting_shards", 5, (3, 3, 4), "more outputs than the objective"),
        ("create_boosting_shards", 6, np.full((1, 300), 3), "class code is out of range"),
        ("reset_scores", 3, LogLossObjective(9, 9), "objective differs"),
        ("compute_gradients", 2, SquaredErrorObjective(3), "objective differs"),
        ("sample_rows", 2, -1, "output_group is out of range"),
        ("sum_leaf_gradients", 3, set_first_record(child=10**6), "not a valid tree"),
        ("sum_leaf_gradients", 3, set_first_record(feature=99), "not a valid tree"),
        ("sum_leaf_gradients", 3, set_first_record(threshold=1e9), "threshold is out of range"),
        ("finish_iteration", 2, lambda values: values[:, :1], "leaf_values has the wrong"),
        ("project_sample", 1, set_invalid_term, "source column is out of range"),
    ],
)
def test_invalid_boosting_argument_is_rejected(operation_name, index, replacement, message):
    assert_rejected("booster", operation_name, set_argument(index, replacement), message)


@pytest.mark.parametrize(
    ("operation_name", "index", "replacement", "message"),
    [
        ("create_boosting_shards", 6, np.ones((2, 300)), "y has the wrong shape"),
        ("count_residual_digits", 2, np.zeros((1, 0), np.int64), "prefixes has the wrong"),
        ("count_residual_digits", 3, 4, "shift is not"),
    ],
)
def test_invalid_quantile_boosting_argument_is_rejected(operation_name, index, replacement, message):
    assert_rejected("median", operation_name, set_argument(index, replacement), message)


def test_error_message_of_an_operation_goes_only_to_the_party_log(caplog):
    with pytest.raises(FederationError, match=r"failed with ValueError, which its own log explains\.$"):
        fit_with_modified_call("forest", "encode_shared_classes", set_argument(1, np.array([7, 8])))
    assert "in row 0" in caplog.text
