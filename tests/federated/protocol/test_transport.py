"""What a party's transport carries, and what happens when it fails."""

import threading

import numpy as np
import pytest
from support.federation import make_booster, make_parties, make_party

import bagboost
from bagboost import federated
from bagboost.federated import FederationError, Party
from bagboost.federated.protocol.messages import decode_message

TWO_PARTIES = [0, 400, 900]


class RecordingTransport:
    def __init__(self, party):
        self.party = party
        self.requests = []
        self.responses = []  # decoded

    def __call__(self, request):
        response = self.party(request)
        self.requests.append(request)
        self.responses.append(decode_message(response))
        return response


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("timeout", "Party 1 dropped out.*timeout"),
        ("corruption", "response of Party 1.*corrupted"),
        ("no_bytes", "response of Party 1.*not bytes"),
        ("stale", "Party 1 responded to another request"),
        ("repeat", "Party 1 rejected.*repeat"),
        ("restart", "Party 1 rejected.*another fit"),
    ],
)
def test_transport_fault_stops_the_fit(fault, message):
    first_party, second_party = make_parties(offsets=TWO_PARTIES)
    responses = []
    test_finished = threading.Event()

    def send_with_fault(request):
        responses.append(second_party(request))
        if len(responses) < 5:
            return responses[-1]
        return {
            "timeout": test_finished.wait,
            "corruption": lambda: responses[-1][:-9] + bytes(9),
            "no_bytes": lambda: None,
            "stale": lambda: responses[-2],
            "repeat": lambda: second_party(request),
            "restart": lambda: make_party(400, 900)(request),
        }[fault]()

    model = make_booster()
    with pytest.raises(FederationError, match=message):
        federated.fit(model, [first_party, send_with_fault], timeout=1 if fault == "timeout" else None)
    test_finished.set()
    assert not hasattr(model, "model_")
    assert not hasattr(model, "classes_")


@pytest.fixture
def transports():
    """The transports of two parties, after two identical fits."""
    transports = [RecordingTransport(party) for party in make_parties(offsets=TWO_PARTIES)]
    for _ in range(2):
        federated.fit(make_booster(), transports)
    return transports


@pytest.mark.slow
def test_responses_have_only_the_documented_fields(transports):
    settings = ("version", "secure", "schema", "classes")
    assert {tuple(response) for response in transports[0].responses} == {
        ("request_digest", "public_key", "dataset_id", "target_shape", "conventions", *settings),
        ("request_digest", "structure", "words"),
        ("request_digest",),
    }


@pytest.mark.slow
def test_every_sent_word_has_a_new_mask(transports):
    words = np.concatenate([response["words"] for response in transports[0].responses if "words" in response])
    assert len(np.unique(words)) == len(words) > 10_000
    assert np.mean(words < 2**56) == pytest.approx(1 / 256, rel=0.4)


@pytest.mark.slow
def test_join_totals_reveal_the_row_count_but_no_row_offset(transports):
    join_index = 2  # after "hello" and "propose"
    totals = transports[0].responses[join_index]["words"] + transports[1].responses[join_index]["words"]
    assert totals[2] == 900
    assert totals[:2].min() > 2**32


def count_histogram_words(n_rows):
    table = np.random.default_rng(0).integers(100, size=(n_rows, 3)).astype(float)
    transports = [RecordingTransport(Party(table[k::2], table[k::2, 0], columns=3)) for k in range(2)]
    federated.fit(
        bagboost.RandomForestRegressor(2, max_depth=3, max_features=None, random_state=0), transports
    )
    exchanges = zip(transports[0].requests, transports[0].responses, strict=True)
    return sum(response["words"].size for request, response in exchanges if b"build_histograms" in request)


@pytest.mark.slow
def test_histogram_size_does_not_depend_on_the_row_count():
    max_words = 2 * 7 * 3 * 101 * 2  # trees, nodes, columns, bins, statistics
    assert 0 < count_histogram_words(2000) == count_histogram_words(20_000) < max_words
