"""Values survive encoding as JSON and bytes."""

import json
import math
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as array_strategies
from sklearn.utils import Bunch

from bagboost.data.schema.column_encoders import NumericEncoder
from bagboost.persistence.codec import Decoder, Encoder
from bagboost.persistence.object_builder import ObjectBuilder

LABELS = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(), st.text(), st.binary()),
    *(st.dates(), st.datetimes(), st.times(), st.timedeltas(), st.decimals(allow_nan=False), st.uuids()),
)
NESTED_VALUES = st.recursive(
    LABELS,
    lambda items: st.lists(items) | st.tuples(items, items) | st.dictionaries(LABELS, items),
    max_leaves=8,
)
ARRAYS = array_strategies.arrays(
    array_strategies.scalar_dtypes() | array_strategies.unicode_string_dtypes(),
    array_strategies.array_shapes(min_dims=0, min_side=0),
)
PADDED_DTYPE = np.dtype([("flag", "u1"), ("value", "f8"), ("bits", "u4", (3,))], align=True)
FILL_BYTE = 7
PADDED_ARRAY = np.frombuffer(bytes([FILL_BYTE]) * 2 * PADDED_DTYPE.itemsize, PADDED_DTYPE)


def round_trip_value(value):
    encoder = Encoder()
    encoded, entries = json.loads(json.dumps([encoder.encode(value), encoder.entries], allow_nan=False))
    decoder = Decoder(entries, memoryview(b"".join(encoder.buffers)))
    return ObjectBuilder().build(decoder.decode(encoded))


@pytest.mark.slow
@settings(derandomize=True, deadline=None)
@given(NESTED_VALUES.filter(lambda value: "fold=1" not in repr(value)))
def test_builtin_values_keep_type_and_value(value):
    assert repr(round_trip_value(value)) == repr(value)


@settings(derandomize=True, deadline=None)
@given(ARRAYS)
def test_decoded_array_is_native_and_writable(array):
    decoded = round_trip_value(array)
    np.testing.assert_array_equal(decoded, array)
    assert decoded.shape == array.shape
    assert decoded.dtype == array.dtype.newbyteorder("=")
    assert decoded.flags.writeable
    assert decoded.flags.aligned


def test_structured_array_keeps_its_layout():
    decoded = round_trip_value(PADDED_ARRAY)
    assert decoded.dtype == PADDED_DTYPE
    assert decoded.dtype.isalignedstruct
    assert (decoded == PADDED_ARRAY).all()


def test_padding_of_structured_array_is_zeroed():
    encoder = Encoder()
    encoder.encode(PADDED_ARRAY)
    field_bytes_per_element = 1 + 8 + 12
    assert encoder.buffers[0].count(FILL_BYTE) == 2 * field_bytes_per_element


def test_object_array_keeps_labels_of_mixed_types():
    labels = [(1, "a"), (2, "b"), date(2024, 1, 2), b"\xff", Decimal("1.10"), math.inf, time(1), timedelta(1)]
    decoded = round_trip_value(np.fromiter(labels, object))
    assert decoded.dtype == object
    assert decoded.tolist() == labels


@pytest.mark.parametrize(
    "scalar",
    [
        np.float32(0.1),
        np.int8(-3),
        np.True_,
        np.datetime64("2024-01-02T03", "ns"),
        datetime(2024, 1, 2, 3, 4, 5, 6, UTC),
    ],
)
def test_scalar_keeps_type_and_value(scalar):
    assert repr(round_trip_value(scalar)) == repr(scalar)


def test_fortran_order_is_kept():
    array = np.asfortranarray(np.arange(6).reshape(2, 3))
    decoded = round_trip_value(array)
    assert decoded.flags.f_contiguous
    np.testing.assert_array_equal(decoded, array)


def test_shared_objects_stay_shared():
    record = NumericEncoder(origin=5)
    array = np.arange(3)
    first, second = round_trip_value([(record, array), (record, array)])
    assert first[0] == record
    assert first[0] is second[0]
    assert first[1] is second[1]


def test_records_inside_containers_are_built():
    record = NumericEncoder(origin=5)
    bunch, object_array = round_trip_value([Bunch(encoder=record), np.array([record, None])])
    assert bunch.encoder == record
    assert object_array.tolist() == [record, None]


def test_builtin_class_without_table_is_rejected():
    with pytest.raises(TypeError, match="no table"):
        round_trip_value(Encoder())
