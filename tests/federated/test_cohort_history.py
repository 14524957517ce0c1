"""A party rejects a second fit of the same rows with other parties."""

import multiprocessing

import numpy as np
import pandas as pd
import pytest

import bagboost
from bagboost import federated
from bagboost.federated import FederationError, Party
from bagboost.federated.protocol.messages import decode_message, encode_message

RNG = np.random.default_rng(0)
X = pd.DataFrame({"age": RNG.integers(18, 90, 500), "job": RNG.choice(["cook", "nurse"], 500)})
Y = (X["age"] > 50).astype(int)
COLUMNS = {"age": "number", "job": ["artist", "cook", "nurse"]}
REJECTION = "Party 0 rejected.*allow_other_parties=True"


def make_party(index, rows=slice(None), table=X, columns=COLUMNS, **options):
    selected = np.arange(100 * index, 100 * index + 100)[rows]
    return Party(table.iloc[selected], Y.iloc[selected], columns=columns, classes=[0, 1], **options)


def make_parties(*indices, **options):
    return [make_party(index, **options) for index in indices]


def fit_forest(parties):
    return federated.fit(bagboost.RandomForestClassifier(1, max_depth=2, random_state=0), parties)


def make_failing_transport(party, kind):
    def send_request(request):
        if decode_message(request)["kind"] == kind:
            raise ConnectionError("connection reset")
        return party(request)

    return send_request


@pytest.mark.parametrize("indices", [(0, 1), (0, 1, 3), (0, 1, 2, 3)])
def test_removed_replaced_or_added_party_is_rejected_before_any_sum(indices):
    parties = make_parties(0, 1, 2, 3)
    fit_forest(parties[:3])
    responses = []

    def make_transport(party):
        return lambda request: responses.append(response := party(request)) or response

    with pytest.raises(FederationError, match=REJECTION):
        fit_forest([make_transport(parties[index]) for index in indices])
    assert not any("words" in decode_message(response) for response in responses)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rows": slice(None, None, -1)},
        {"table": X.astype({"age": "float32", "job": "category"}).assign(ignored=1)},
        {"columns": {"job": ["cook", "nurse"], "age": "number"}},
        {"secret": bytes(16)},
        {"secure": False},
    ],
    ids=["same", "row_order", "dtypes", "column_order_and_categories", "secret", "unmasked"],
)
def test_new_party_objects_recognize_the_same_rows(options):
    fit_forest(make_parties(0, 1, 2))
    with pytest.raises(FederationError, match=REJECTION):
        fit_forest(make_parties(0, 1, **options))
    assert len(fit_forest(make_parties(2, 0, 1, **options)).trees_) == 1


def test_party_that_removes_one_row_counts_as_another_party():
    fit_forest(make_parties(0, 1, 2))
    with pytest.raises(FederationError, match=REJECTION):
        fit_forest([*make_parties(0, 1), make_party(2, slice(1, None))])


def test_party_without_rows_does_not_change_the_cohort():
    fit_forest(make_parties(0, 1))
    assert len(fit_forest([*make_parties(0, 1), make_party(2, slice(0))]).trees_) == 1


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_history_outlives_the_process():
    process = multiprocessing.get_context("fork").Process(target=lambda: fit_forest(make_parties(0, 1, 2)))
    process.start()
    process.join()
    assert process.exitcode == 0
    with pytest.raises(FederationError, match=REJECTION):
        fit_forest(make_parties(0, 1))


@pytest.mark.parametrize("kind", ["join", "sum"])
def test_rerun_after_dropout_needs_the_same_parties(kind):
    with pytest.raises(FederationError, match=r"Party 2 dropped out.*same parties and rows\. Do not omit"):
        fit_forest([*make_parties(0, 1), make_failing_transport(make_party(2), kind)])
    with pytest.raises(FederationError, match=REJECTION):
        fit_forest(make_parties(0, 1))
    assert len(fit_forest(make_parties(0, 1, 2)).trees_) == 1


@pytest.mark.parametrize("kind", ["hello", "propose"])
def test_dropout_before_the_first_sum_records_nothing(kind):
    with pytest.raises(FederationError, match="has not requested any sum"):
        fit_forest([*make_parties(0, 1), make_failing_transport(make_party(2), kind)])
    assert len(fit_forest(make_parties(0, 1)).trees_) == 1


def test_rejected_fit_is_not_recorded_by_the_other_parties():
    fit_forest(make_parties(0, 1))
    with pytest.raises(FederationError, match=REJECTION):
        fit_forest(make_parties(0, 1, 2))
    assert len(fit_forest(make_parties(2, 3)).trees_) == 1


def test_every_earlier_party_must_opt_out():
    fit_forest(make_parties(0, 1, 2))
    with pytest.raises(FederationError, match=REJECTION):
        fit_forest([make_party(0), make_party(1, allow_other_parties=True)])
    fit_forest(make_parties(0, 1, allow_other_parties=True))
    assert len(fit_forest(make_parties(0, 1)).trees_) == 1  # a repeat needs no further consent


def test_party_that_lost_its_history_is_rejected_by_the_others(tmp_path):
    fit_forest([make_party(index, history_path=tmp_path / f"{index}.sqlite") for index in range(2)])
    (tmp_path / "1.sqlite").unlink()
    with pytest.raises(FederationError, match=REJECTION):
        fit_forest([make_party(index, history_path=tmp_path / f"{index}.sqlite") for index in range(2)])


@pytest.mark.parametrize(
    ("indices", "message"),
    [((0, 1, 2), "do not match the keys"), ((1, 0), "do not match the keys"), ((0, 1), "other parties")],
)
def test_join_is_checked_without_a_proposal(indices, message):
    parties = make_parties(0, 1, 2)
    fit_forest(parties)
    hello = encode_message(kind="hello", previous_digest=b"")
    responses = [decode_message(party(hello)) for party in parties]
    request = encode_message(
        kind="join",
        previous_digest=responses[0]["request_digest"],
        public_keys=[response["public_key"] for response in responses[:2]],
        dataset_ids=[responses[index]["dataset_id"] for index in indices],
    )
    assert message in decode_message(parties[0](request))["rejection"]


@pytest.mark.parametrize("relative_path", ["table.csv", "table.csv/history.sqlite"])
def test_unusable_history_path_is_named_and_left_intact(relative_path, tmp_path):
    X.to_csv(tmp_path / "table.csv")
    with pytest.raises(OSError, match=r"table\.csv.*history_path"):
        make_party(0, history_path=tmp_path / relative_path)
    assert (tmp_path / "table.csv").read_text() == X.to_csv()
