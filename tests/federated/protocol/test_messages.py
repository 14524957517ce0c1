"""Messages round-trip plain data, and nothing else."""

import pickle
from datetime import date

import numpy as np
import pytest

import bagboost
from bagboost.exceptions import FederationError
from bagboost.federated.protocol.messages import decode_message, encode_message


def test_fields_survive_a_round_trip():
    fields = {"call": "x", "values": (1, 2**70, -0.5, None, [b"\0", date(2024, 2, 29)]), "array": np.eye(3)}
    np.testing.assert_equal(decode_message(encode_message(**fields)), fields)


def test_every_truncation_is_detected():
    message = encode_message(words=np.arange(3))
    for length in range(len(message)):
        with pytest.raises(FederationError):
            decode_message(message[:length])


def test_bit_flip_in_any_byte_is_detected():
    message = encode_message(words=np.arange(3))
    for index in range(len(message)):
        corrupted = bytearray(message)
        corrupted[index] ^= 1
        with pytest.raises(FederationError):
            decode_message(bytes(corrupted))


@pytest.mark.parametrize("message", [None, "text", pickle.dumps({"call": "count"}, 0)])
def test_other_formats_are_rejected(message):
    with pytest.raises(FederationError, match="not"):
        decode_message(message)


def test_message_with_an_estimator_is_rejected():
    with pytest.raises(FederationError, match="plain data"):
        decode_message(encode_message(model=bagboost.DecisionTreeRegressor()))
