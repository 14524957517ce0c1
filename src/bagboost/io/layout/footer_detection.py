"""Detection of the totals and footnotes below a report's data."""

import re
import warnings
from collections.abc import Callable, Iterable, Sequence

import polars as pl

from bagboost.exceptions import TableWarning, find_stack_level
from bagboost.io.options import MAX_TITLE_ROWS

_TOTAL_LABEL = re.compile(
    r"(?i)(?:total[est]?|\b(?:totaal|sum|summ[ae]|somme|razem|celkem|összesen|toplam|итого|всего|合計|合计)"
    r"|gesamt(?:summe)?|ergebnis)\b"
)
_STATISTIC_LABEL = re.compile(r"(?i)(?:average|mean|mittelwert|durchschnitt|moyenne|count):?")
_NOTE_PREFIX = re.compile(r"[*#¹²³†©]|\(?[0-9a-z]\) |[^\W\d]+ ?: ")
_AMOUNT = re.compile(r"(?:\w{1,3}[.$]? )?\W*\d[\d\W]*(?:[eE][-+]?\d+)?\D{0,4}")
_MIN_UNLABELED_ADDENDS = 5

BlockReader = Callable[[], Iterable[pl.DataFrame]]


def is_footnote(text: str, *evidence: bool) -> bool:
    """Whether a row's only cell is a footnote: a phrase with two indicators (a note prefix, `evidence`)."""
    return " " in text.strip() and [bool(_NOTE_PREFIX.match(text.strip())), *evidence].count(True) >= 2


def warn_skipped_rows(row_numbers: Sequence[int], reason: str) -> None:
    listing = ", ".join(map(str, row_numbers[:5])) + (
        f" and {len(row_numbers) - 5:,} more" if len(row_numbers) > 5 else ""
    )
    subject = f"Rows {listing} were" if len(row_numbers) > 1 else f"Row {listing} was"
    warnings.warn(f"{subject} left out as {reason}.", TableWarning, stacklevel=find_stack_level())


def find_footer_rows(
    cells: pl.DataFrame, row_numbers: pl.Series, read_earlier_blocks: BlockReader
) -> list[int]:
    """Return the row numbers of totals and footnotes. `cells` has the non-empty rows of the last block."""
    end = cells.height
    while end > max(cells.height - MAX_TITLE_ROWS, 0) and _has_single_text(cells, end - 1):
        end -= 1
    if not end:
        return []
    totals = _find_summary_indices(cells.head(end), row_numbers, read_earlier_blocks)
    if totals:
        warn_skipped_rows(row_numbers.gather(totals).to_list(), "totals")
    first_column, first_text = next(iter(_get_nonempty_cells(cells, end - 1).items()))
    for index in range(end, cells.height):
        ((column, text),) = _get_nonempty_cells(cells, index).items()
        is_separated = row_numbers[index] > row_numbers[index - 1] + 1
        is_among_amounts = column == first_column and bool(_AMOUNT.fullmatch(first_text))
        if column <= first_column and (totals or is_footnote(text, is_separated, is_among_amounts)):
            warn_skipped_rows(row_numbers[index:].to_list(), "notes")
            return [*row_numbers.gather(totals), *row_numbers[index:]]
    return row_numbers.gather(totals).to_list()


def _find_summary_indices(
    cells: pl.DataFrame, row_numbers: pl.Series, read_earlier_blocks: BlockReader
) -> list[int]:
    """Return the indices of verified totals, and of the statistics (such as the mean) next to them."""
    end = cells.height
    statistics = [
        index
        for index in range(max(end - 3, 1), end)
        if _STATISTIC_LABEL.fullmatch(" ".join(_split_row(cells, index)[0].values()))
    ]
    indices = pl.int_range(end, eager=True)
    indices = indices.filter(~indices.is_in(statistics))
    candidates = cells[indices] if statistics else cells
    totals = [
        indices[index] for index in _find_totals(candidates, row_numbers[indices[-1]], read_earlier_blocks)
    ]
    return sorted(totals + statistics) if totals else []


def _get_nonempty_cells(cells: pl.DataFrame, index: int) -> dict[int, str]:
    """Return the non-empty cells of a row by column index."""
    texts = ("" if cell is None else str(cell).strip() for cell in cells.row(index))
    return {column: text for column, text in enumerate(texts) if text}


def _has_single_text(cells: pl.DataFrame, index: int) -> bool:
    return len(_get_nonempty_cells(cells, index)) == 1 and not _split_row(cells, index)[1]


def _split_row(cells: pl.DataFrame, index: int) -> tuple[dict[int, str], list[int]]:
    """Return a row's words by column index, and the column indices of its amounts."""
    texts = {
        column: text for column, text in _get_nonempty_cells(cells, index).items() if re.search(r"\w", text)
    }
    words = {column: text for column, text in texts.items() if not _AMOUNT.fullmatch(text)}
    return words, [column for column in texts if column not in words]


def _find_totals(cells: pl.DataFrame, last_row: int, read_earlier_blocks: BlockReader) -> list[int]:
    """Return the indices of a last row that contains the column sums, and of its subtotals."""
    last_index = cells.height - 1
    words, columns = _split_row(cells, last_index)
    label_column, label = next(iter(words.items()), (0, ""))
    labels = cells.to_series(label_column)
    # A label that other rows have too is a category.
    if len(words) > 1 or not columns or (label and (labels == labels[-1]).sum() > 1):
        return []
    is_labeled = bool(_TOTAL_LABEL.search(label))
    subtotals = labels.head(-1).str.contains(_TOTAL_LABEL.pattern).arg_true().to_list() if is_labeled else []
    is_aggregate = False
    for decimal_mark in ".,":
        if not is_labeled:
            # Comparing with the nearest rows avoids summing every table.
            tail = _parse_amounts(cells.tail(_MIN_UNLABELED_ADDENDS + 1), columns, decimal_mark)
            if 2 * _count_dominant_columns(tail) < len(columns):
                continue
        amounts = _parse_amounts(cells, columns, decimal_mark)
        # Signed values sum to about 0, so an ordinary last row can equal the sum by chance.
        if not is_labeled and not any(column.abs().arg_max() == last_index for column in amounts):
            continue
        totals: list[int] = []
        for index in subtotals:
            start = totals[-1] + 1 if totals else 0
            if _is_last_row_sum(amounts[start : index + 1], index - start, 1):
                totals.append(index)
        amounts = amounts.filter(~pl.int_range(pl.len()).is_in(totals))
        sums = [_parse_amounts(block, columns, decimal_mark).sum() for block in read_earlier_blocks()]
        min_addend_count = 2 if is_labeled else _MIN_UNLABELED_ADDENDS
        if _is_last_row_sum(pl.concat([*sums, amounts]), last_row, 0 if len(sums) > 1 else min_addend_count):
            return [*totals, last_index]
        is_aggregate |= last_index > 1 and _count_dominant_columns(amounts) > 0
    if is_labeled and is_aggregate:
        message = (
            f"Row {last_row} ({label!r}) is read as data, because not all its values are the column sums. "
            f"If it is a total, pass --skip-row {last_row}."
        )
        warnings.warn(message, TableWarning, stacklevel=find_stack_level())
    return []


def _parse_amounts(cells: pl.DataFrame, columns: list[int], decimal_mark: str) -> pl.DataFrame:
    """Return `columns` as floats, without units or grouping. Other cells become 0."""
    text = pl.col(pl.String)
    digits = text.str.replace_all(r"^\D*\pL\.|\D+$", "").str.replace_all(rf"[^\d{decimal_mark}]", "")
    magnitude = digits.str.replace(",", ".").cast(pl.Float64, strict=False)
    amount = pl.when(text.str.contains(r"^\D*[-(\u2212]|\d-$")).then(-magnitude).otherwise(magnitude)
    if decimal_mark == ".":
        amount = text.cast(pl.Float64, strict=False).fill_null(amount)  # also reads exponents
    return cells[:, columns].with_columns(amount.name.keep()).cast(pl.Float64).fill_nan(0).fill_null(0)


def _count_dominant_columns(amounts: pl.DataFrame) -> int:
    """Count the columns whose last value is at least as large as the sum of the others."""
    return sum(abs(column[-1]) > abs(float(column.head(-1).sum())) * 0.999 for column in amounts)


def _is_last_row_sum(amounts: pl.DataFrame, row_count: int, min_addend_count: int) -> bool:
    """Whether the last row is the sum of the others in every column, up to the rounding of its digits."""
    addend_count = 0
    for column in amounts:
        addends = column.head(-1)
        # Displayed fractions are rounded, each by up to half of its last digit.
        values = column.tail(MAX_TITLE_ROWS)
        decimals = next(
            (count for count in range(9) if (values - values.round(count)).abs().le(1e-9).all()), 9
        )
        tolerance = row_count**0.5 * 10.0**-decimals / 2 if decimals else 0
        if not abs(addends.sum() - column[-1]) <= tolerance + 1e-12 * float(addends.abs().sum()):
            return False
        addend_count = max(addend_count, int((addends != 0).sum()))
    return addend_count >= min_addend_count
