"""Missing-value markers, month and currency names, and the stored format of a column.

This module must not import Polars: one-row prediction and model loading use it.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

MISSING_MARKERS = (
    *("", "na", "n/a", "n.a.", "nan", "null", "<na>", "(null)", "\\n", "#n/a", "#na", "#nv", "#null!"),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "0000-00-00", "0000-00-00 00:00:00", "#wert!"),
    *("#bezug!", "#zahl!", "#valeur!", "#nom?", "#n/d", "#¡div/0!", "#¡valor!", "#valor!", "#valore!"),
    *("#n/b", "#nb", "#waarde!", "#deel/0!"),
)
# Missing only among numbers and dates: in a column of words these may be categories.
VALUE_MISSING_MARKERS = (
    *("-", "--", "---", "\u2013", "\u2014", "?", ".", "..", "...", "none", "nil", "missing", "nat"),
    *("k.a.", "k. a.", "n. a.", "n.a", "n/d", "n.d.", "n.v.", "n.v.t."),
)
# In English, German, French, Spanish, Italian, Portuguese and Dutch.
_MONTH_NAMES = (
    "jan january januar jän jänner janv janvier ene enero gen gennaio janeiro januari",
    "feb february februar févr février febrero febbraio fev fevereiro februari",
    "mar march mär märz mrz mars marzo março mrt maart",
    "apr april avr avril abr abril aprile",
    "may mai mayo mag maggio maio mei",
    "jun june juni juin junio giu giugno junho",
    "jul july juli juil juillet julio lug luglio julho",
    "aug august août ago agosto augustus",
    "sep sept september septembre septiembre set settembre setembro",
    "oct october okt oktober octobre octubre ott ottobre out outubro",
    "nov november novembre noviembre novembro",
    "dec december dez dezember déc décembre dic diciembre dicembre dezembro",
)
MONTH_NUMBERS = {name: str(number) for number, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
WEEKDAY_PATTERN = "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
DOLLAR_PREFIX_PATTERN = "A|AU|C|CA|HK|MX|NZ|R|S|US"
CURRENCY_NAME_PATTERN = (
    r"[Kk]r\.?|Fr\.|Rs\.?|Rp\.?|zł|Kč|円|元|원"
    r"|USD|EUR|GBP|CHF|JPY|CNY|INR|AUD|CAD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR"
)
# Common labels that start with a digit: 10-20, 65+, 1st, <5 and (0, 18].
_LABEL_PATTERN = r"(?:\d{1,3} ?[-\u2013] ?\d{1,3}|\d+(?:\+|st|nd|rd|th)|[<>].*|[(\[].*, .*)$"
_VALUE_PREFIX_PATTERN = (
    rf"(?!{_LABEL_PATTERN})"
    rf"\W*(?:(?:{DOLLAR_PREFIX_PATTERN})\$|{CURRENCY_NAME_PATTERN}|PT|P(?=\d+D)"
    rf"|(?i:(?:{WEEKDAY_PATTERN})?(?:{'|'.join(MONTH_NUMBERS)})?))\W*\d"
    r"|\s*(?i:true|false)\s*$"
)
SAMPLE_SIZE = 1000
_MAX_EXACT_DIGITS = 15  # a longer integer may not fit in a float64


def has_parsable_prefix(cells: Sequence[object]) -> bool:
    """Return whether any of `cells` starts like a number, date, duration or boolean."""
    return any(map(re.compile(_VALUE_PREFIX_PATTERN).match, map(str, cells)))


@dataclass(frozen=True)
class TextFormat:
    """The text format of a column in training.

    Attributes
    ----------
    missing : tuple of str
        The user's missing-value markers.
    unit : str
        The unit or currency of the numbers, or "".
    has_magnitudes : bool
        Whether the suffixes K, M and B are multipliers.
    decimal : {".", ","} or None
        The decimal mark, if known.
    date_order : {"dmy", "mdy", "ymd"} or None
        The order of the date fields, if known.
    last_year : int or None
        The latest year that a two-digit year can denote, if the user set it.
    """

    missing: tuple[str, ...] = ()
    unit: str = ""
    has_magnitudes: bool = False
    decimal: str | None = None
    date_order: str | None = None
    last_year: int | None = None

    def __post_init__(self) -> None:
        if not (
            all(isinstance(text, str) for text in (self.unit, *self.missing))
            and self.decimal in (None, ".", ",")
            and self.date_order in (None, "dmy", "mdy", "ymd")
            and isinstance(self.last_year, int | None)
        ):
            raise ValueError(f"{self} is not a valid text format.")

    @cached_property
    def missing_numbers(self) -> tuple[float, ...]:
        """The numeric markers, which match by value: -999 also matches -999.0."""
        numbers = []
        for marker in self.missing:
            with suppress(ValueError):
                numbers.append(float(marker))
        return tuple(numbers)

    def parse_amount(self, cell: object) -> float | None:
        """Parse an amount in exactly this unit and decimal mark without Polars; None for any other `cell`."""
        if not isinstance(cell, str) or len(cell) > _MAX_EXACT_DIGITS or cell in self.missing:
            return None
        if not (match := self._amount_pattern.fullmatch(cell)):
            return None
        integer = re.sub("[.,]", "", match["integer"])
        exponent = -2 if self.unit == "%" else 0
        return float(f"{match['sign']}{integer}.{match['fraction'] or 0}e{exponent}")

    @cached_property
    def _amount_pattern(self) -> re.Pattern[str]:
        decimal_mark = self.decimal or "."
        thousands_separator = "." if decimal_mark == "," else ","
        number = (
            rf"(?P<integer>[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands_separator}][0-9]{{3}})+)"
            rf"(?:[{decimal_mark}](?P<fraction>[0-9]+))?"
        )
        unit = re.escape(self.unit)
        if self.unit in ("$", "€", "£", "%"):
            return re.compile(rf"(?P<sign>-?)(?P<prefix>{unit})?{number}(?(prefix)| ?{unit})")
        # After a number, "M" may be a multiplier.
        suffix = f" {unit}" if self.unit and not self.has_magnitudes else ""
        return re.compile(rf"(?P<sign>-?){number}{suffix}")
