"""Any file is either read, or rejected with a `TableError`."""

import gzip
import io
import zipfile

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.schemas import TEXT_CELLS

from bagboost import read_table
from bagboost.exceptions import TableError

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.filterwarnings("error::RuntimeWarning")]


def check_read_or_rejected(content, **options):
    try:
        table = read_table(io.BytesIO(content), **options)
    except TableError:
        return
    assert isinstance(table, pl.DataFrame)
    assert all(table.columns)


@st.composite
def draw_text_file(draw):
    pools = draw(st.lists(st.lists(TEXT_CELLS, min_size=1, max_size=3), min_size=1, max_size=3))
    rows = [[draw(st.sampled_from(pool)) for pool in pools] for _ in range(draw(st.integers(0, 8)))]
    if draw(st.booleans()):
        rows.insert(0, list("abc"[: len(pools)]))
    rows += draw(st.lists(st.lists(TEXT_CELLS), max_size=1))
    separator = draw(st.sampled_from(",;\t"))
    line_ending = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    return line_ending.join(map(separator.join, rows)).encode(draw(st.sampled_from(["utf-8", "utf-16"])))


OPTIONS = [{}, {"header_row": 0}, {"header_row": 1}, {"ragged": "pad"}, {"decimal": ","}, {"missing": ["1"]}]


@pytest.mark.slow
@settings(max_examples=100)
@example(b"a\tb,c\n1\t\0\n", {})
@given(draw_text_file() | st.binary(max_size=30), st.sampled_from(OPTIONS))
def test_any_text_is_read_or_rejected(content, options):
    check_read_or_rejected(content, **options)


def make_valid_files():
    table = pl.DataFrame({"n": [1, 20, None], "x": [0.5, 1.5, 2.5], "town": ["Bonn", "Köln", None]})
    files = {name: io.BytesIO() for name in ("parquet", "ndjson", "excel")}
    table.write_parquet(files["parquet"], compression="uncompressed")
    table.write_ndjson(files["ndjson"])
    table.write_excel(files["excel"], column_formats={"n": "00000"})
    return {name: file.getvalue() for name, file in files.items()} | {
        "gzip": gzip.compress(table.write_csv().encode(), mtime=0)
    }


VALID_FILES = make_valid_files()


CORRUPTIONS = st.tuples(
    st.integers(0, 2**32), st.integers(0, 2), st.binary(max_size=2) | st.sampled_from([b"9", b"Z"])
)


def corrupt_bytes(content, seed, n_deleted, inserted):
    offset = np.random.default_rng(seed).integers(len(content))
    return content[:offset] + inserted + content[offset + n_deleted :]


@pytest.mark.parametrize("file_format", VALID_FILES)
@given(CORRUPTIONS)
def test_corrupt_file_is_read_or_rejected(file_format, corruption):
    check_read_or_rejected(corrupt_bytes(VALID_FILES[file_format], *corruption))


@pytest.mark.slow
@given(
    st.sampled_from(["sheet1.xml", "styles.xml", "workbook.xml", "workbook.xml.rels", "Strings.xml"]),
    CORRUPTIONS,
)
def test_workbook_with_corrupt_entry_is_read_or_rejected(entry_suffix, corruption):
    with (
        zipfile.ZipFile(io.BytesIO(VALID_FILES["excel"])) as original,
        zipfile.ZipFile(buffer := io.BytesIO(), "w") as copy,
    ):
        for name in original.namelist():
            copy.writestr(
                name,
                corrupt_bytes(original.read(name), *corruption)
                if name.endswith(entry_suffix)
                else original.read(name),
            )
    check_read_or_rejected(buffer.getvalue())


@pytest.mark.parametrize("day", ["0000-01-01", "9999-12-31T23:59:59-23:59"])
def test_out_of_range_date_is_text(day):
    assert read_table(io.BytesIO(b"a,day\n" + f"1,{day}\n".encode() * 7))["day"][0] == day
