"""The reader of delimited text. Polars parses regular blocks, and the `csv` module all others."""

import csv
import io
import re
import warnings
from bisect import bisect
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate, chain, islice
from mmap import ACCESS_READ, mmap
from typing import IO, NoReturn, TextIO

import polars as pl

from bagboost.exceptions import TableError, TableWarning, find_stack_level
from bagboost.io.formats.csv_fast_path import has_leading_zero, parse_regular_rows
from bagboost.io.formats.raw_table import ROW_NUMBER_COLUMN, build_block
from bagboost.io.layout.footer_detection import is_footnote, warn_skipped_rows
from bagboost.io.layout.header_detection import HEAD_ROWS, TextRow, find_header
from bagboost.io.options import MAX_TITLE_ROWS, ReadOptions, check_column_count
from bagboost.io.stacked_columns import StackedColumns

BLOCK_CHARACTERS = 1 << 22
MAX_ROW_CHARACTERS = 50_000_000
_SEPARATORS = "\t;,|"
_SAMPLE_CHARACTERS = 20_000
_HEAD_BYTES = 1 << 20
_STRAY_QUOTE_CELL = re.compile(r'(?<![^\t])(?! *"(?:[^"\t]|"")*" *(?:\t|$)) *"[^\t\n]*')

_create_reader = partial(csv.reader, skipinitialspace=True)


def open_text(file: IO[bytes], encoding: str) -> TextIO:
    """Return a text stream from the start of the unbuffered `file`. Closing it leaves `file` open."""
    file.seek(0)
    return open(file.fileno(), encoding=encoding, closefd=False)


class CsvRawTable:
    """A `RawTable` of delimited text. The separator and the header are detected from the first rows."""

    has_declared_types = False
    may_have_footer = True

    def __init__(self, file: IO[bytes], encoding: str, options: ReadOptions) -> None:
        self._file = file
        self._encoding = encoding
        self._options = options
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
        with open_text(file, encoding) as stream:
            lines: list[str] = []
            while len(lines) <= (options.header_row or 0) + HEAD_ROWS and (line := _read_line(stream)):
                lines.append(line)
                if len(lines) > (options.header_row or 0) + 3 and file.tell() > _HEAD_BYTES:
                    break
            self._has_standard_newlines = stream.newlines in ("\n", "\r\n")
        self._separator = options.separator or _detect_separator(lines[(options.header_row or 1) - 1 :])
        self.separator: str | None = self._separator
        head = list(_split_rows(lines, self._separator))
        check_column_count(max((len(row.cells) for row in head), default=0))
        if options.header_row in (None, 1) and _has_row_names(lines, head, self._separator):
            head[0].cells.insert(0, "")
            options = replace(options, header_row=1)
        self._header_row, self.names = find_header(head, options)
        body = [row.cells for row in head if row.number > self._header_row and row.cells]
        if len(body) > 2 and all(cells[len(self.names) :] == [""] for cells in body):
            self.names.append("")  # all rows except the header end in a separator
        self._sample_rows = [cells for cells in body if len(cells) == len(self.names)]
        self._n_required_cells = max(index + 1 for index, name in enumerate(self.names) if name)
        # A quoted name may contain line breaks.
        self._n_header_lines = self._header_row + "".join(dict(head).get(self._header_row, ())).count("\n")

    def iter_blocks(self) -> Iterator[pl.DataFrame]:
        schema = {str(index): pl.String for index in range(len(self.names))}
        yield self._build_block([], [])
        with open_text(self._file, self._encoding) as stream:
            line_number = 1 + sum(1 for _ in islice(stream, self._n_header_lines))
            while text := stream.read(BLOCK_CHARACTERS) + _read_line(stream):
                block = parse_regular_rows(text.encode(), self._separator, schema, self._n_required_cells)
                if block is not None:
                    block = block.with_row_index(ROW_NUMBER_COLUMN, line_number)
                    line_number += block.height
                else:
                    block, line_number = self._parse_irregular_block(text, stream, line_number)
                with _restore_offset(self._file):
                    yield block

    def read_regular_file(self, text_indices: Collection[int]) -> pl.DataFrame | None:
        """Return a regular UTF-8 file as one block, or None for any other file.

        Columns of unformatted numbers are already parsed, unless they are in `text_indices`.
        """
        if self._encoding != "utf-8-sig" or not self._has_standard_newlines or len(self.names) < 2:
            return None
        content = mmap(self._file.fileno(), 0, access=ACCESS_READ)
        start = sum(len(content.readline()) for _ in range(self._n_header_lines))
        sample_block = self._build_block([0] * len(self._sample_rows), self._sample_rows)
        sample = StackedColumns(sample_block.get_columns()[1:])
        _, is_integer = sample.parse_integers()
        _, is_float = sample.parse_floats(".")
        schema: dict[str, type[pl.DataType]] = {str(index): pl.String for index in range(len(self.names))}
        for index in set(range(len(self.names))).difference(text_indices):
            if is_integer[index]:
                schema[str(index)] = pl.Int64
            elif is_float[index] and self._options.decimal != ",":
                schema[str(index)] = pl.Float64
        if pl.Int64 in schema.values() and has_leading_zero(content, self._separator):
            schema = {name: pl.String if dtype == pl.Int64 else dtype for name, dtype in schema.items()}
        self._file.seek(0)
        block = parse_regular_rows(
            content, self._separator, schema, self._n_required_cells, start, self._file
        )
        return None if block is None else block.with_row_index(ROW_NUMBER_COLUMN, self._n_header_lines + 1)

    @cached_property
    def _has_one_row_per_line(self) -> bool:
        """Whether each line with a quote has a full row of tabs, so that no quoted cell spans lines."""
        if self._separator != "\t" or len(self.names) < 2:
            return False
        with _restore_offset(self._file), open_text(self._file, self._encoding) as stream:
            lines = islice(stream, self._n_header_lines, None)
            return all(line.count("\t") == len(self.names) - 1 for line in lines if '"' in line)

    def _parse_irregular_block(self, text: str, stream: TextIO, first_line: int) -> tuple[pl.DataFrame, int]:
        """Return the rows that start in `text`, and the next line number. The last may end in `stream`."""
        lines = io.StringIO(text).readlines()
        if '"' in text and self._has_one_row_per_line:
            lines = [_STRAY_QUOTE_CELL.sub(_quote_cell, line) if '"' in line else line for line in lines]
        is_last_block = len(text) < BLOCK_CHARACTERS
        n_columns = len(self.names)
        row_numbers = []
        rows = []

        def reject_unclosed_quote() -> NoReturn:
            raise TableError(f'Row {row_number} opens a quote (") that is never closed; close or remove it.')

        # The reader requests a line after the end of the file only inside a quoted cell.
        reader = _create_reader(
            chain(lines, stream, iter(reject_unclosed_quote, None)), delimiter=self._separator
        )
        while (start := reader.line_num) < len(lines):
            row_number = first_line + start
            try:
                cells = next(reader)
            except csv.Error:  # the cell exceeds the size limit
                reject_unclosed_quote()
            if start + 1 < reader.line_num <= len(lines):
                self._warn_if_rows_merged(row_number, lines[start : reader.line_num])
            if len(cells) < n_columns and is_last_block and self._is_footnote_start(lines, start):
                warn_skipped_rows([row_number], "a note, with all below it")
                break
            if len(cells) != n_columns:
                if not self._should_pad_row(row_number, cells):
                    continue
                cells = (cells + [""] * n_columns)[:n_columns]
            row_numbers.append(row_number)
            rows.append(cells)
        return self._build_block(row_numbers, rows), first_line + reader.line_num

    def _warn_if_rows_merged(self, row_number: int, lines: list[str]) -> None:
        counts = [line.count(self._separator) for line in lines]
        # Two lines with one separator each are common in valid files, where the quote closes a cell.
        is_malformed = re.match(rf'[^"]*"[^"\n{re.escape(self._separator)}]', lines[-1])
        if set(counts) == {len(self.names) - 1} and (sum(counts) > 3 or is_malformed):
            message = (
                f'A quote (") joins lines {row_number} to {row_number + len(lines) - 1} into one row, '
                "although each has a full row of cells. If they are separate rows, remove or double the "
                "quotes."
            )
            warnings.warn(message, TableWarning, stacklevel=find_stack_level())

    def _is_footnote_start(self, lines: list[str], start: int) -> bool:
        """Whether `lines[start:]`, the end of the file, contains only footnotes."""
        if len(lines) - start > MAX_TITLE_ROWS:
            return False
        follows_blank_row = start > 0 and not lines[start - 1].strip().strip(self._separator)
        notes = [row.cells for row in _split_rows(lines[start:], self._separator)]
        is_narrow = max(map(len, notes)) < len(self.names)
        return is_narrow and len(notes[0]) == 1 and is_footnote(notes[0][0], follows_blank_row, is_narrow)

    def _should_pad_row(self, row_number: int, cells: list[str]) -> bool:
        """Return whether a ragged row is resized or skipped. Raise a `TableError` if no option decides."""
        if row_number in self._options.skip_rows:
            return False
        if not "".join(cells).strip():
            # A blank line is a row only in a table with one column, whose rows have no separator.
            return len(cells) > 1 or len(self.names) == 1
        if self._n_required_cells <= len(cells) <= len(self.names):
            return True
        # An empty extra cell also needs `ragged`: a stray separator leaves one if the last value is missing.
        can_pad = not "".join(cells[len(self.names) :]).strip()
        if self._options.ragged == "pad" and can_pad:
            return True
        if self._options.ragged == "skip":
            return False
        remedy = "Correct the row, or pass --ragged skip to skip such rows"
        if not self._sample_rows:
            remedy = "Give the header one name for each column, or pass --separator"
        remedy += " or --ragged pad to keep them." if can_pad else "."
        is_text_row = all(cell.strip()[:1].isalpha() for cell in cells)
        if len(cells) > len(self.names) and row_number < MAX_TITLE_ROWS and is_text_row:
            remedy += f" If it has the column names, pass --header-row {row_number}."
        raise TableError(
            f"Row {row_number} has {len(cells)} cells, but the header (row {self._header_row}, split at "
            f"{self._separator!r}) has {len(self.names)}: {self._separator.join(cells)[:60]!r}. {remedy}"
        )

    def _build_block(self, row_numbers: list[int], rows: list[list[str]]) -> pl.DataFrame:
        columns = zip(*rows, strict=True) if rows else [()] * len(self.names)
        block = build_block(row_numbers, (pl.Series(column, dtype=pl.String) for column in columns))
        return block.with_columns(pl.col(pl.String).replace("", None))


@contextmanager
def _restore_offset(file: IO[bytes]) -> Iterator[None]:
    """Let another stream read `file` meanwhile: all streams share the offset of its descriptor."""
    offset = file.tell()
    yield
    file.seek(offset)


def _read_line(stream: TextIO) -> str:
    line = stream.readline(MAX_ROW_CHARACTERS + 1)
    if len(line) > MAX_ROW_CHARACTERS:
        raise TableError(f"A row exceeds the limit of {MAX_ROW_CHARACTERS:,} characters; use Parquet.")
    return line


def _quote_cell(cell: re.Match[str]) -> str:
    return '"' + cell[0].replace('"', '""') + '"'


def _has_row_names(lines: list[str], head: list[TextRow], separator: str) -> bool:
    """Whether each row starts with a unique name that has no header cell, as R's `write.table` writes."""
    body = [row.cells for row in head[1:] if row.cells]
    if len(body) < 2 or any(len(cells) != len(head[0].cells) + 1 for cells in body):
        return False
    if len({cells[0] for cells in body}) < len(body) or not any(cells[-1] for cells in body):
        return False
    is_quoted = all(line.startswith('"') for line in lines[:2])
    has_number = [any(re.match(r"-?\d|NA$", cell) for cell in cells) for cells in body]
    if any(has_number):  # if line 2 is text above numbers, it is the header and line 1 is a title
        return has_number[0] and (is_quoted or separator == "\t")
    return is_quoted and len(head[0].cells) > 1


def _split_rows(lines: list[str], separator: str) -> Iterator[TextRow]:
    reader = _create_reader(lines, delimiter=separator)
    row_number = 1
    for cells in reader:
        yield TextRow(row_number, cells)
        row_number = reader.line_num + 1


def _detect_separator(lines: list[str]) -> str:
    n_lines = bisect(list(accumulate(map(len, lines))), _SAMPLE_CHARACTERS)
    # A very long cell of free text would dominate the character counts.
    sample = [line for line in lines[: max(n_lines, 4)] if len(line) < _HEAD_BYTES]
    # The separator also occurs in the header, so lines that start with a number add no candidates.
    text = "".join(sample[:1] + [line for line in sample[1:] if not re.match(r"\s*[-+]?[0-9]", line)])
    candidates = [separator for separator in _SEPARATORS if separator in text]
    if not candidates:  # a single column, in which commas are decimal marks
        return ";" if "," in "".join(sample) else ","
    if len(candidates) == 1:
        return candidates[0]
    from clevercsv import Detector  # takes longer to import than most files take to read

    dialect = Detector().detect("".join(sample).replace("\0", ""), delimiters=candidates)
    if not (dialect and dialect.delimiter):
        raise TableError(f"The separator may be {' or '.join(map(repr, candidates))}; pass --separator.")
    return dialect.delimiter
