"""Small table files in memory, and functions that read them."""

import io
import warnings
from datetime import date

from xlsxwriter import Workbook

from bagboost import read_table
from bagboost.io.options import ReadOptions
from bagboost.io.read_table import read_batches
from bagboost.io.sources import open_raw_table

CLEAN_CSV = """id,city,price,count,day,ok
007,São Paulo,1234.5,1600,2024-01-02,true
012,"Köln, Süd",-0.25,-4,2024-02-13,false
113,,,25000,,true
"""
CLEAN_ROWS = [
    ("007", "São Paulo", 1234.5, 1600, date(2024, 1, 2), True),
    ("012", "Köln, Süd", -0.25, -4, date(2024, 2, 13), False),
    ("113", None, None, 25000, None, True),
]
CLEAN_NAMES = ["id", "city", "price", "count", "day", "ok"]
REPORT_ROWS = [(f"K{n}", ["Köln", "Ulm"][n % 2], n + 0.5, n) for n in range(1, 11)]
REPORT_HEADER = "name;town;sales;n\n"
REPORT_BODY = "".join(f"{name};{town};{n},50 €;{n}\n" for name, town, _, n in REPORT_ROWS)


def read_content(text, **options):
    return read_table(io.BytesIO(text if isinstance(text, bytes) else text.encode()), **options)


def read_without_warnings(text, **options):
    with warnings.catch_warnings(action="error"):
        warnings.filterwarnings("ignore", "read_table removed the units")
        return read_content(text, **options)


def read_column(*values, **options):
    return read_content("x;y\n" + "".join(f"{value};a\n" for value in values), **options)["x"].to_list()


def read_frames(text, columns, trained=None):
    with open_raw_table(io.BytesIO(text.encode()), ReadOptions()) as raw_table:
        return [table.frame for table, _ in read_batches(raw_table, ReadOptions(), columns, trained=trained)]


def create_workbook(**sheets):
    file = io.BytesIO()
    with Workbook(file, {"default_date_format": "yyyy-mm-dd"}) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    return file.getvalue()
