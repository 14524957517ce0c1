"""The reader of JSON Lines."""

import json
from typing import TextIO

from bagboost.exceptions import TableError
from bagboost.io.formats.raw_table import clean_names
from bagboost.io.formats.typed_cells import InMemoryRawTable
from bagboost.io.options import ReadOptions, check_column_count

MAX_ABSENT_VALUES = 20_000_000  # the number of keys that a row lacks, summed over all rows


def read_json_lines(stream: TextIO, options: ReadOptions) -> InMemoryRawTable:
    """Read one object per line. The columns are the union of their keys."""
    row_numbers = []
    records = []
    for row_number, line in enumerate(stream, 1):
        if not line.strip() or row_number in options.skip_rows:
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise TableError(
                f"Row {row_number} is not a JSON object: {line.strip()[:60]!r}. JSON Lines has one complete "
                f"object on each line; correct the row or pass --skip-row {row_number}."
            )
        row_numbers.append(row_number)
        records.append(record)
    keys = list(dict.fromkeys(key for record in records for key in record))
    if not keys:
        raise TableError("The file is empty.")
    check_column_count(len(keys))
    value_count = sum(map(len, records))
    if len(records) * len(keys) - value_count > max(MAX_ABSENT_VALUES, 10 * value_count):
        raise TableError(
            f"The {len(records):,} rows have {len(keys):,} different keys but only {value_count:,} values; "
            f"the limit is {MAX_ABSENT_VALUES:,} absent values. Remove rare keys, or fit a sparse matrix."
        )
    columns = ([record.get(key) for record in records] for key in keys)
    return InMemoryRawTable(clean_names(keys), row_numbers, columns, may_have_footer=False)
