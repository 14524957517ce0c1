"""Detection of the header row below a report's titles, comments and key-value rows."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from bagboost.exceptions import TableError
from bagboost.io.formats.raw_table import clean_names, format_default_name
from bagboost.io.options import MAX_TITLE_ROWS, ReadOptions

HEAD_ROWS = 200  # the number of rows that a reader passes to `find_header`
_MAX_SAMPLED_NAMES = 50
_NUMBER_OR_DATE = re.compile(r"[-+(]?[$€£¥]?[.,]?\d[\d\s.,:/)-]*([eE][-+]?\d+|[%€])?")


class TextRow(NamedTuple):
    number: int  # in the file, counted from 1
    cells: list[str]


def find_header(head: Sequence[TextRow], options: ReadOptions) -> tuple[int, list[str]]:
    """Return the row number of the header (0 if there is none) and the column names."""
    rows = [TextRow(row.number, [cell.strip() for cell in row.cells]) for row in head]
    rows = [row for row in rows if any(row.cells) and row.number not in options.skip_rows]
    if not rows:
        raise TableError("The file is empty.")
    if options.header_row == 0:
        return 0, [format_default_name(index) for index in range(len(rows[0].cells))]
    if options.header_row is None:
        rows = rows[_count_comment_rows([row.cells for row in rows]) :]
        header = _select_header(rows[_count_key_value_rows(rows) :])
        return header.number, clean_names(header.cells)
    if options.header_row not in dict(rows):
        raise TableError(f"--header-row is {options.header_row}, but that row is empty.")
    return options.header_row, clean_names(dict(rows)[options.header_row])


def _has_number(cells: list[str]) -> bool:
    """Whether any cell is a number or a date."""
    return any(map(_NUMBER_OR_DATE.fullmatch, cells))


def _count_nonempty(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def _count_comment_rows(rows: list[list[str]]) -> int:
    """Count the leading rows that start with "# " and precede the header, which may have that prefix too."""
    count = next((index for index, cells in enumerate(rows) if not re.match("#[ #]|#$", cells[0])), 0)
    if not count or _has_number(rows[count]):
        return 0
    last_comment = rows[count - 1]
    is_full_width = _count_nonempty(last_comment) == max(map(_count_nonempty, rows[count:]))
    is_metadata = ": " in last_comment[0] or _has_number(last_comment)
    return count - 1 if is_full_width and not is_metadata else count


def _count_key_value_rows(rows: list[TextRow]) -> int:
    """Count the leading rows of labels and their values, which may be as wide as the table."""
    rows = rows[: MAX_TITLE_ROWS + 2]
    numeric_indices = [
        [index for index, cell in enumerate(row.cells) if _NUMBER_OR_DATE.fullmatch(cell)] for row in rows
    ]
    nonempty = [[cell for cell in row.cells if cell] for row in rows]
    for index in range(1, len(rows) - 1):
        width = len(nonempty[index])
        # A header has no numbers, no duplicates, and no wider row below it.
        if numeric_indices[index] or not len(set(nonempty[index])) == width >= max(
            map(len, nonempty[index:])
        ):
            continue
        wide_rows = [cells for cells in nonempty[:index] if 2 * len(cells) > width]
        if wide_rows and all(map(_has_colon_labels, wide_rows)):
            return index
        # Without colons, the rows above must be visibly separate and have their numbers in other columns.
        follows_blank_row = rows[index].number > rows[index - 1].number + 1
        is_separate = follows_blank_row or all(len(cells) < width - 1 for cells in wide_rows)
        has_other_layout = any(numeric_indices[:index]) and not any(
            indices and indices in numeric_indices[:index] for indices in numeric_indices[index + 1 :]
        )
        if numeric_indices[index + 1] and is_separate and has_other_layout:
            return index
    return 0


def _has_colon_labels(cells: list[str]) -> bool:
    """Whether labels and values alternate, as in `Region:, North, Year:, 2024`."""
    return len(cells) > 1 and all(cell.endswith(":") == (index % 2 == 0) for index, cell in enumerate(cells))


def _select_header(rows: list[TextRow]) -> TextRow:
    """Return the widest row if it is text above numbers, and else the first row of over half its width."""
    widths = [_count_nonempty(row.cells) for row in rows]
    has_number = [_has_number(row.cells) for row in rows]
    max_width = max(widths)
    widest = widths.index(max_width)
    first_wide = next(index for index, width in enumerate(widths) if 2 * width > max_width)
    is_text_above_numbers = (
        not has_number[widest] and any(has_number[widest:]) and sum(has_number[:widest]) < MAX_TITLE_ROWS
    )
    is_below_data = any(
        has_number[index] and widths[index] > max(2, max_width / 2) for index in range(widest)
    )
    has_unnamed_index = widths[first_wide] == max_width - 1 > 1 and not rows[first_wide].cells[0]
    index = widest if is_text_above_numbers and not (is_below_data or has_unnamed_index) else first_wide
    header = rows[index]
    if not _is_data_row(header.cells, [row.cells for row in rows[index + 1 :]]):
        return header
    # A header with several unnamed columns is as narrow as a title.
    is_adjacent = index > 0 and rows[index - 1].number == header.number - 1
    if is_adjacent and widths[index - 1] > 1 and not has_number[index - 1]:
        return rows[index - 1]
    raise TableError(
        f"Row {header.number} should be the header, but looks like the data below it: "
        f"{', '.join(header.cells)[:60]!r}. Pass --header-row 0 if the file has no header, or --header-row "
        f"with its row ({header.number} for this one). If the cells are split wrongly, pass --separator."
    )


def _is_data_row(cells: list[str], rows_below: list[list[str]]) -> bool:
    """Whether `cells` resembles `rows_below` more than it resembles a header."""
    rows_below = [row for row in rows_below if len(row) == len(cells) and row != cells]
    if not rows_below:
        return False
    text_indices = [index for index, cell in enumerate(cells) if cell and not _NUMBER_OR_DATE.fullmatch(cell)]
    text_indices = text_indices[:_MAX_SAMPLED_NAMES]
    # The subset is strict because an indicator column may contain only its name.
    n_repeated = sum({cells[index]} < {row[index] for row in rows_below} - {""} for index in text_indices)
    if not _has_number(cells):
        return n_repeated > 1 and 2 * n_repeated > len(text_indices)
    if _has_number([rows_below[0][index] for index in text_indices]):
        return False
    # Numeric column names, such as years, are strictly monotonic.
    numbers = [float(cell.replace(",", ".")) for cell in cells if re.fullmatch(r"-?\d+([.,]\d+)?", cell)]
    ascending = sorted(set(numbers))
    has_fractions = any(number % 1 for number in numbers)
    is_sequence = numbers in (ascending, ascending[::-1]) and (len(numbers) > 10 or not has_fractions)
    return not is_sequence or n_repeated > 0
