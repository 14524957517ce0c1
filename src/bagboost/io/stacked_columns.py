"""Type checks on many short text columns at once, which avoid Polars' overhead per call and column."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from bagboost.data.parsing.numbers import DECIMAL_POINT_PATTERN


class StackedColumns:
    """Text columns of equal length, concatenated into `cells`. Checks return one boolean per column."""

    def __init__(self, columns: Sequence[pl.Series]) -> None:
        self._n_columns = len(columns)
        self._n_rows = len(columns[0])
        self.cells = pl.concat(columns, rechunk=True)

    def get_column(self, stacked: pl.Series, index: int) -> pl.Series:
        return stacked.slice(index * self._n_rows, self._n_rows)

    def has_match(self, pattern: str) -> np.ndarray:
        return self._has_any(self.cells.str.contains(pattern))

    def parse_integers(self) -> tuple[pl.Series, np.ndarray]:
        """Return the cells as integers, and which columns contain only integers."""
        numbers = self.cells.cast(pl.Int64, strict=False)
        return numbers, self._is_fully_parsed(numbers)

    def parse_floats(self, decimal_mark: str) -> tuple[pl.Series, np.ndarray]:
        """Return the cells as floats, and which columns contain only floats and prove `decimal_mark`."""
        cells = self.cells.str.replace_many({",": ".", ".": ","}) if decimal_mark == "," else self.cells
        numbers = cells.cast(pl.Float64, strict=False)
        is_float = self._is_fully_parsed(numbers)
        if is_float.any():
            is_float &= self._has_any(cells.str.contains(DECIMAL_POINT_PATTERN))
            # Codes such as 01.1 and 1.1, or 1.1 and 1.10, are left to the column parser.
            is_float &= ~self.has_match("^0[0-9]")
            if (is_padded := self._has_any(cells.str.ends_with("0"))).any():
                is_padded &= self._has_any(cells.str.contains(r"\.[1-9]0$"))
                is_float &= ~(is_padded & self._has_any(cells.str.contains(r"\.[1-9]$")))
        return numbers.fill_nan(None), is_float

    def has_only_words(self, reserved_words: Collection[str]) -> np.ndarray:
        """Return which columns contain only unpadded ASCII words, and none of `reserved_words`."""
        is_other = ~self.cells.str.contains(r"^[A-Za-z](?:[ -/:-~]*[!-/:-~])?$")
        is_other |= self.cells.str.to_lowercase().is_in(list(reserved_words))
        return self._has_any(self.cells.is_not_null()) & ~self._has_any(is_other)

    def _is_fully_parsed(self, parsed: pl.Series) -> np.ndarray:
        has_failure = self._has_any(parsed.is_null() & self.cells.is_not_null())
        return self._has_any(parsed.is_not_null()) & ~has_failure

    def _has_any(self, mask: pl.Series) -> np.ndarray:
        return np.asarray(mask.fill_null(False).to_numpy().reshape(self._n_columns, self._n_rows).any(axis=1))
