"""Every supported container is read as the same features."""

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from support.schemas import infer_features, make_mixed_columns, to_dense

from bagboost.data.schema.schema import Schema

pytestmark = pytest.mark.filterwarnings("error")


def make_chunked_table(columns):
    table = pa.table(columns)
    return pa.concat_tables([table[:7], table[7:]])


def make_nullable_frame(columns):
    frame = pl.DataFrame(columns).to_pandas()
    for name, dtype in {"int": "Int16", "large": "Int64", "flag": "boolean", "float": "Float64"}.items():
        frame[name] = pd.array(columns[name], dtype)
    return frame.astype({"text": "category"})


CONTAINERS = {
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "polars categorical": lambda columns: pl.DataFrame(columns).cast({"text": pl.Categorical}),
    "narwhals": lambda columns: nw.from_native(pl.DataFrame(columns)),
    "arrow": pa.table,
    "arrow chunks": make_chunked_table,
    "arrow batch": pa.record_batch,
    "arrow dictionary": lambda columns: pa.table(
        {
            name: pa.array(cells).dictionary_encode() if name in ("text", "aware") else cells
            for name, cells in columns.items()
        }
    ),
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas nullable": make_nullable_frame,
    "pandas arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "rows": lambda columns: [list(row) for row in zip(*columns.values(), strict=True)],
    "records": lambda columns: [
        dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
    ],
    "dict": dict,
}


@pytest.mark.parametrize("n_rows", [40, 600])
@pytest.mark.parametrize("container", CONTAINERS)
def test_all_containers_give_equal_features(container, n_rows):
    columns = make_mixed_columns(n_rows)
    reference, expected = Schema.infer(pl.DataFrame(columns))
    schema, matrix = Schema.infer(CONTAINERS[container](columns))
    assert schema.encoders == reference.encoders
    assert not schema.set_aside
    assert_array_equal(to_dense(matrix), to_dense(expected))
    assert_array_equal(to_dense(reference.encode(CONTAINERS[container](columns))), to_dense(expected))


@pytest.mark.parametrize(
    "dtype", [pl.Null, pl.String, pl.Float64, pl.Int8, pl.Date, pl.Boolean, pl.Categorical]
)
@pytest.mark.parametrize("n_rows", [1, 300])
def test_empty_column_of_any_dtype_encodes_as_missing(dtype, n_rows):
    schema, _ = Schema.infer(make_mixed_columns(50))
    empty = pl.DataFrame({name: pl.Series([None] * n_rows, dtype=dtype) for name in schema.column_names})
    for X in (empty, empty.to_arrow(), empty.to_pandas()):
        assert_array_equal(to_dense(schema.encode(X))[0], np.where(schema.category_counts, 0, np.nan))


def test_numeric_array_is_not_copied():
    X = np.random.default_rng(0).random((2000, 6), np.float32)
    for table in (X, np.asfortranarray(X), X[::-2, ::2]):
        matrix = Schema.infer(table)[1]
        assert np.shares_memory(matrix.get_column(1), table)
        assert_array_equal(to_dense(matrix), table)


def test_numeric_frame_column_is_not_copied():
    column = np.arange(2000, dtype=np.int16)
    for frame in (
        pd.DataFrame({"a": column}, copy=False),
        pl.DataFrame({"a": column}),
        pa.table({"a": column}),
    ):
        assert np.shares_memory(Schema.infer(frame)[1].get_column(0), column)


def test_masked_cells_are_missing():
    X = np.ma.array([[1.5, "b"], [9, "a"], [3, "z"]], object, mask=[[0, 0], [1, 0], [0, 1]])
    assert_array_equal(infer_features(X), [[1.5, 2], [np.nan, 1], [3, 0]])


def test_structured_array_fields_are_columns():
    assert_array_equal(
        infer_features(np.array([(1.5, "b"), (np.nan, "a")], "f4,U1")), [[1.5, 2], [np.nan, 1]]
    )


def test_fixed_width_text_is_parsed():
    assert_array_equal(infer_features(np.array([["1", "b"], ["", "a"]] * 200))[:2], [[1, 2], [np.nan, 1]])


def test_big_endian_half_precision_is_read():
    assert_array_equal(infer_features(np.array([[1, 2], [3, 5]], ">f2")), [[1, 2], [3, 5]])


def test_nested_cells_are_rejected():
    for X in (np.array([[{"a": 1}], [2.0]]), pl.DataFrame({"a": [[1], [2]]}), pa.table({"a": [[1], [2]]})):
        with pytest.raises(TypeError, match=r"argument must be .* string.* number"):
            Schema.infer(X)
