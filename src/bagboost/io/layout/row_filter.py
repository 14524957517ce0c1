"""Removal of skipped rows, empty rows and the footer from the blocks of a raw table."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import TypeVar

import polars as pl

from bagboost.io.formats.raw_table import ROW_NUMBER_COLUMN, RawTable
from bagboost.io.layout.footer_detection import BlockReader, find_footer_rows, warn_skipped_rows
from bagboost.io.options import ReadOptions

FrameT = TypeVar("FrameT", pl.DataFrame, pl.LazyFrame)


def iter_data_blocks(
    raw_table: RawTable, options: ReadOptions, single_block: pl.DataFrame | None = None
) -> Iterator[pl.DataFrame]:
    """Yield at least one block of data rows. `single_block` has all raw rows, if they are already read."""

    def filter_blocks(blocks: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        for block in blocks:
            block = drop_rows(block, options.skip_rows)
            if options.empty_rows == "skip" and not raw_table.has_declared_types:
                block = _drop_empty_rows(block)
            yield block

    def read_earlier_blocks() -> Iterator[pl.DataFrame]:
        blocks = islice(filter_blocks(raw_table.iter_blocks()), last_index)
        return (block.drop(ROW_NUMBER_COLUMN) for block in blocks)

    blocks = filter_blocks(raw_table.iter_blocks() if single_block is None else [single_block])
    # Each block is delayed until another has rows, because the last one may contain the footer.
    last_block = next(blocks)
    last_index = 0
    for index, block in enumerate(blocks, 1):
        if block.height:
            if last_block.height:
                yield last_block
            last_block = block
            last_index = index
    if raw_table.may_have_footer and len(raw_table.names) > 1:
        last_block = _drop_footer(last_block, options, read_earlier_blocks)
    yield last_block


def drop_rows(block: FrameT, row_numbers: Collection[int]) -> FrameT:
    return block.filter(~pl.col(ROW_NUMBER_COLUMN).is_in(list(row_numbers))) if row_numbers else block


def _drop_footer(block: pl.DataFrame, options: ReadOptions, read_earlier_blocks: BlockReader) -> pl.DataFrame:
    nonempty = _drop_empty_rows(block)
    footer_rows = find_footer_rows(
        nonempty.drop(ROW_NUMBER_COLUMN), nonempty[ROW_NUMBER_COLUMN], read_earlier_blocks
    )
    block = drop_rows(block, footer_rows)
    data_rows = drop_rows(nonempty, footer_rows)[ROW_NUMBER_COLUMN]
    row_numbers = block[ROW_NUMBER_COLUMN]
    if options.empty_rows is None and len(data_rows) and row_numbers[-1] > data_rows[-1]:
        # Spreadsheets export formatted rows below the data as bare separators.
        padding_rows = row_numbers.filter(row_numbers > data_rows[-1]).to_list()
        warn_skipped_rows(padding_rows, "empty padding below the data")
        return drop_rows(block, padding_rows)
    return block


def _drop_empty_rows(block: pl.DataFrame) -> pl.DataFrame:
    empty_rows = block
    for name in block.drop(ROW_NUMBER_COLUMN).columns:
        cells = pl.col(name)
        if block[name].dtype == pl.String:
            cells = cells.str.strip_chars().replace("", None)
        empty_rows = empty_rows.filter(cells.is_null())
        if not empty_rows.height:
            break
    return drop_rows(block, empty_rows[ROW_NUMBER_COLUMN].to_list())
