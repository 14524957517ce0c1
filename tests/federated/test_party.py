"""A party validates its arguments, and accepts requests only in order."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support.federation import COLUMNS, N_ROWS, TARGETS, WEIGHTS, X, make_party

import bagboost
from bagboost import federated
from bagboost.federated import Party
from bagboost.federated.protocol.messages import decode_message, encode_message


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": COLUMNS | {"age": "number"}}, "'age'"),
        ({"columns": COLUMNS | {"color": "number"}}, "'color'"),
        ({"columns": COLUMNS | {"color": "category"}}, "list of its categories"),
        ({"columns": list(X)}, "columns must be a dict"),
        ({"classes": ["a", "b"]}, "label 'c'"),
        ({"classes": None}, "classes"),
        ({"secret": "hunter2"}, "random bytes"),
        ({"table": sparse.eye_array(N_ROWS).tocsr(), "columns": N_ROWS}, "toarray"),
        ({"weights": -WEIGHTS}, "sample_weight"),
    ],
)
def test_invalid_argument_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        make_party(0, 400, **options)


@pytest.mark.parametrize("name", ["y", "sample_weight"])
def test_permuted_index_is_rejected(name):
    values = pd.Series(np.arange(20.0))
    arguments = {"y": values} | {name: values[::-1]}
    with pytest.raises(ValueError, match=f"index of {name} has the same labels"):
        Party(pd.DataFrame({"a": values}), **arguments, columns={"a": "number"})


def test_invalid_and_repeated_requests_do_not_disturb_a_fit():
    party = make_party(0, 300, TARGETS, min_parties=1)
    invalid_requests = [
        b"",
        b"GET / HTTP/1.1",
        encode_message(),
        encode_message(kind="sum", previous_digest=b"", calls=[]),
    ]

    def send_after_invalid_requests(request):
        assert all("rejection" in decode_message(party(invalid)) for invalid in invalid_requests[-6:])
        if decode_message(request)["kind"] != "hello":
            invalid_requests.append(request)
        return party(request)

    model = bagboost.RandomForestRegressor(2, max_depth=2, random_state=0)
    assert len(federated.fit(model, [send_after_invalid_requests]).trees_) == 2


@pytest.mark.parametrize("kind", ["propose", "join", "sum"])
def test_rejected_join_ends_the_fit(kind):
    party = make_party(0, 400)
    hello = decode_message(party(encode_message(kind="hello", previous_digest=b"")))
    fields = {"public_keys": [hello["public_key"]], "dataset_ids": [hello["dataset_id"]]}
    response = decode_message(
        party(encode_message(kind="join", previous_digest=hello["request_digest"], **fields))
    )
    assert "min_parties is 2" in response["rejection"]
    for previous_digest in (None, hello["request_digest"]):
        assert (
            "out of order"
            in decode_message(party(encode_message(kind=kind, previous_digest=previous_digest)))["rejection"]
        )
