"""Infer the unit of a column of numbers, and convert its values to that unit."""

import polars as pl

from bagboost.data.parsing.numbers import CURRENCY_PATTERN, DECIMAL_MARKS

_MAX_LABEL_COUNT = 10
_MAX_SYMBOL_LENGTH = 3
# One entry per physical quantity or currency: the size of each unit, relative to the others.
_UNIT_SIZES: tuple[dict[str, float], ...] = (
    {"mg": 1, "g": 1e3, "kg": 1e6, "Kg": 1e6, "KG": 1e6, "lb": 453_592.37, "lbs": 453_592.37},
    {"mm": 1, "cm": 10, "m": 1e3, "km": 1e6, "in": 25.4, "ft": 304.8, "mi": 1_609_344},
    {"ml": 1, "mL": 1, "cl": 10, "dl": 100, "l": 1e3, "L": 1e3},
    {"ms": 1, "s": 1e3, "sec": 1e3, "min": 6e4, "h": 3.6e6, "hour": 3.6e6, "hours": 3.6e6}
    | {"day": 8.64e7, "days": 8.64e7},
    {"month": 1, "months": 1, "year": 12, "years": 12},
    {"Wh": 1, "kWh": 1e3, "MWh": 1e6},
    {"W": 1, "kW": 1e3, "MW": 1e6},
    {"€": 1, "EUR": 1},
    {"£": 1, "GBP": 1},
    {"US$": 1, "USD": 1},
)


def infer_unit(units: pl.Series, n_rows: int | None) -> str:
    """Return the most frequent of `units`, which has one entry per distinct value, or "" for no unit.

    If `n_rows` is given, a few repeated values such as "36 months" count as labels, and have no unit.
    """
    nonempty_units = units.filter(units != "")
    if not len(nonempty_units):
        return ""
    unit = nonempty_units.mode().sort()[0]
    if _is_currency(unit) or unit == "%":
        return unit
    is_label = n_rows and unit.islower() and len(units) <= min(_MAX_LABEL_COUNT, n_rows / 2)
    is_minority = 2 * len(nonempty_units) < len(units)
    return "" if is_label or is_minority else unit


def convert_units(candidates: pl.DataFrame, unit: str, is_known_format: bool) -> pl.DataFrame:
    """Express the result of `parse_number_candidates` in `unit`; null where a value cannot be converted.

    `is_known_format` means that `unit` comes from training or from an earlier batch.
    """
    unit_sizes = next((sizes for sizes in _UNIT_SIZES if unit in sizes), {unit: 1})
    value_units = candidates["unit"].filter(candidates["unit"] != "").drop_nulls()
    if is_known_format and not unit and len(value_units) and _is_currency(value_units[0]):
        unit_sizes = {value_units[0]: 1, "": 1}  # a workbook stores amounts without their currency
    size = pl.col("unit").replace_strict(
        list(unit_sizes), list(map(float, unit_sizes.values())), default=None
    )
    absolute_value = pl.coalesce(DECIMAL_MARKS).abs()
    # A number without a unit has the column's, unless the suffix may distinguish values, as DR (debit) does.
    if unit == "%":
        has_implicit_unit = absolute_value <= 1
    elif is_known_format or len(unit_sizes) > 1 or unit.startswith("°") or _is_currency(unit):
        has_implicit_unit = pl.lit(True)
    else:
        has_implicit_unit = absolute_value == 0
    is_unchanged = (pl.col("unit") == unit) | ((pl.col("unit") == "") & has_implicit_unit)
    return candidates.select(
        pl.when(is_unchanged).then(mark).otherwise(pl.col(mark) * size / unit_sizes[unit]).alias(mark)
        for mark in DECIMAL_MARKS
    )


def is_unit_symbol(unit: str) -> bool:
    """Return whether `unit` is a currency or a known symbol. A word, as in "1 year", may be a label."""
    is_known_symbol = len(unit) <= _MAX_SYMBOL_LENGTH and any(unit in sizes for sizes in _UNIT_SIZES)
    return is_known_symbol or unit == "%" or unit.startswith("°") or _is_currency(unit)


def _is_currency(unit: str) -> bool:
    # The pattern has a Unicode property class, which Python's `re` lacks.
    return bool(unit) and pl.Series([unit]).str.contains(f"^(?:{CURRENCY_PATTERN})$").item()
