"""Conversion of a file's blocks of raw cells to typed columns."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

import polars as pl

from bagboost.data.parsing.column_parser import BOOLEAN_BY_TEXT, MISSING_PATTERN, ColumnParser, ExpectedType
from bagboost.data.parsing.formats import MISSING_MARKERS
from bagboost.data.parsing.locale_inference import FileDialect
from bagboost.exceptions import AmbiguityError, TableWarning
from bagboost.io.formats.raw_table import ROW_NUMBER_COLUMN
from bagboost.io.options import ReadOptions
from bagboost.io.stacked_columns import StackedColumns

_MAX_SERIAL_ROWS = 100_000
_MAX_UNSTACKED_COLUMNS = 40
_MAX_STACKED_ROWS = 10_000

T = TypeVar("T")


class ColumnSpec(NamedTuple):
    """The output name and type of a column. The type is inferred if `expected` is None."""

    name: str
    expected: ExpectedType | None


def parse_ambiguous_last(
    parse_column: Callable[[int, bool], T], indices: Sequence[int], n_threads: int = 1
) -> dict[int, T]:
    """Return `parse_column(index, can_assume)` by column index.

    A column that is ambiguous by itself is parsed again after all others, and may then assume their locale.
    """
    columns: dict[int, T] = {}

    def try_column(index: int) -> None:
        with suppress(AmbiguityError):
            columns[index] = parse_column(index, False)

    if n_threads > 1:
        with ThreadPoolExecutor(n_threads) as thread_pool:
            list(thread_pool.map(try_column, indices))
    else:
        for index in indices:
            try_column(index)
    return {index: columns[index] if index in columns else parse_column(index, True) for index in indices}


class BlockParser:
    """Parses the blocks of one file. `trained` holds the conventions of a model's training file."""

    def __init__(
        self, options: ReadOptions, separator: str | None, trained: FileDialect | None = None
    ) -> None:
        warn = partial(warnings.warn, category=TableWarning)
        self.column_parser = ColumnParser(options, warn, separator, trained)
        self._options = options
        self._trained = trained or FileDialect()

    def parse_block(self, block: pl.DataFrame, specs: Mapping[int, ColumnSpec]) -> pl.DataFrame:
        """Return the columns of `block` whose indices are in `specs`, named and typed."""

        def parse_column(index: int, can_assume: bool) -> pl.Series:
            name, expected = specs[index]
            cells = block[str(index)]
            return self.column_parser.parse(name, cells, block[ROW_NUMBER_COLUMN], expected, can_assume)

        columns = self._parse_stacked_columns(block, specs) if len(specs) > _MAX_UNSTACKED_COLUMNS else {}
        n_threads = pl.thread_pool_size() if block.height > _MAX_SERIAL_ROWS else 1
        columns |= parse_ambiguous_last(
            parse_column, [index for index in specs if index not in columns], n_threads
        )
        return pl.DataFrame({spec.name: columns[index] for index, spec in specs.items()})

    def _parse_stacked_columns(
        self, block: pl.DataFrame, specs: Mapping[int, ColumnSpec]
    ) -> dict[int, pl.Series]:
        """Parse all columns of unformatted numbers or words at once, with the column parser's result."""
        indices = [index for index in specs if block[str(index)].dtype == pl.String]
        if not indices or self._options.missing or self._trained.missing or block.height > _MAX_STACKED_ROWS:
            return {}
        stack = StackedColumns([block[str(index)] for index in indices])
        is_text = stack.has_only_words([*MISSING_MARKERS, *BOOLEAN_BY_TEXT, "inf", "infinity"])
        stack.cells = stack.cells.set(stack.cells.str.contains(MISSING_PATTERN).fill_null(False), None)
        integers, is_integer = stack.parse_integers()
        is_integer &= ~stack.has_match("^0.")
        floats_by_mark = {mark: stack.parse_floats(mark) for mark in self._options.decimal or ".,"}
        columns = {}
        for stack_index, index in enumerate(indices):
            name, expected = specs[index]
            kind = expected.kind if expected else None
            if name in self._trained.text_formats and self._trained.text_formats[name].unit:
                continue
            if kind in (None, "text") and is_text[stack_index]:
                columns[index] = block[str(index)]
            elif kind in (None, "number"):
                if is_integer[stack_index]:
                    columns[index] = stack.get_column(integers, stack_index)
                for mark, (floats, is_float) in floats_by_mark.items():
                    if is_float[stack_index]:
                        self.column_parser.locale_inference.record_choice("decimal", name, mark)
                        columns[index] = stack.get_column(floats, stack_index)
        return columns
