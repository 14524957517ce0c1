"""Every value in an xlsx output is exact, or the write is rejected."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from python_calamine import CalamineWorkbook

from bagboost.io.write_table import write_table


def read_cells(path):
    workbook = CalamineWorkbook.from_path(path)
    return [row[0] for row in workbook.get_sheet_by_index(0).to_python()[1:]]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (
            pl.Series([10**19 + 1, 10**19 + 2, 7], dtype=pl.Decimal(20, 0)),
            [f"{10**19 + 1}", f"{10**19 + 2}", 7],
        ),
        (pl.Series([Decimal("0.1000000000000000001"), Decimal("2.5")]), ["0.1000000000000000001", 2.5]),
        (
            pl.Series([10**15 - 1, -(10**15), 2**100], dtype=pl.Int128),
            [10**15 - 1, f"-{10**15}", f"{2**100}"],
        ),
        (pl.Series([0.1 + 0.2, 1e-300, -np.inf, np.nan]), [0.1 + 0.2, 1e-300, "-inf", "nan"]),
        (pl.Series([date(1850, 5, 1), None, date(2024, 2, 29)]), ["1850-05-01", "", date(2024, 2, 29)]),
        (pl.Series([datetime(1900, 1, 1, 12)]), ["1900-01-01 12:00:00.000000"]),
        (pl.Series([3_000_000]).cast(pl.Date), ["+10183-09-21"]),
        (
            pl.Series([1, 1_000_000]).cast(pl.Datetime("ns")),
            ["1970-01-01 00:00:00.000000001", datetime(1970, 1, 1, microsecond=1000)],
        ),
        (
            pl.Series([datetime(2024, 10, 27, hour, tzinfo=UTC) for hour in (0, 1)]).dt.convert_time_zone(
                "Europe/Paris"
            ),
            ["2024-10-27 02:00:00.000000+02:00", "2024-10-27 02:00:00.000000+01:00"],
        ),
        (pl.Series([time(1, 5)]), ["01:05:00"]),
        (pl.Series([timedelta(days=-1)]), ["-P1D"]),
        (pl.Series(["<r>a & b</r>", "_x000D_", " a "]), ["<r>a & b</r>", "_x000D_", " a "]),
    ],
)
def test_cells_are_exact(column, expected, tmp_path):
    write_table([pl.DataFrame({"id": column, "prediction": 1})], tmp_path / "out.xlsx")
    assert read_cells(tmp_path / "out.xlsx") == expected


def test_too_many_columns_are_rejected(tmp_path):
    with pytest.raises(ValueError, match="16,384 columns at most; got 16,385"):
        write_table([pl.DataFrame(np.zeros((1, 16_385)))], tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["out.xlsx", "out.csv"])
@pytest.mark.parametrize("value", [b"\x00", [1, 2]])
def test_binary_and_nested_columns_are_rejected(name, value, tmp_path):
    with pytest.raises(ValueError, match=r"Column 'id'.*\.parquet"):
        write_table([pl.DataFrame({"id": [value]})], tmp_path / name)
