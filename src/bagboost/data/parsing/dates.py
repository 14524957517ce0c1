"""Parse formatted dates and times, and detect implausible interpretations of them."""

from datetime import MAXYEAR, MINYEAR, date
from typing import NamedTuple

import polars as pl

from bagboost.data.parsing.formats import MONTH_NUMBERS, WEEKDAY_PATTERN

TIME_OF_DAY_PATTERN = r"^([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]+)?)?( ?[ap]m)?$"

_MONTH_NAME = "|".join(MONTH_NUMBERS)
_ORDINAL_SUFFIX = "(?:st|nd|rd|th)?"
_DATETIME_PATTERN = (
    rf"^(?:{WEEKDAY_PATTERN})?"
    rf"(?<first>[0-9]{{1,4}}|{_MONTH_NAME}){_ORDINAL_SUFFIX}(?<separator>[-/. ]) ?"
    rf"(?<middle>[0-9]{{1,2}}|{_MONTH_NAME}){_ORDINAL_SUFFIX}\.?[-/., ] ?"
    r"(?<last>[0-9]{1,4})\.?"
    r"(?:(?:t|,? +(?:- )?)(?<hour>[0-9]{1,2})[:.](?<minute>[0-9]{2})"
    r"(?:[:.](?<second>[0-9]{2})(?:[.,](?<fraction>[0-9]+))?)?"
    r" ?(?<meridiem>am|pm)?"
    r" ?(?<zone>z|utc|gmt|(?<offset_hours>[-+][0-9]{2}):?(?<offset_minutes>[0-9]{2})?)?)?$"
)
# Other notations, and their replacements that match `_DATETIME_PATTERN`.
_NOTATION_REWRITES = {
    rf"^([0-9]{{1,2}})(?: de )?({_MONTH_NAME})(?: de )?([0-9]{{4}}|[0-9]{{2}})\b": "${1} ${2} ${3}",
    r"^([0-9]{4})[年년] ?([0-9]{1,2})[月월] ?([0-9]{1,2})[日일]": "${1}-${2}-${3}",
    r"^([0-9-]{10}t[0-9]{2})$": "${1}:00",
    r"(?:([ap])\. ?(m)\.| uhr)$": "${1}${2}",
}
_YEAR = "(?<year>(?:19|20)[0-9]{2})"
_MONTH = "(?<month>0[1-9]|1[0-2])"
# A month without a day becomes its first day. Spreadsheets write Jan-24 for a month, and 24-Jan for a day.
_MONTH_REWRITES = {
    rf"^{_YEAR}[-/m]{_MONTH}$": "${year}-${month}-01",
    rf"^{_MONTH}[-/]{_YEAR}$": "${year}-${month}-01",
    rf"^({_MONTH_NAME})(?:\.?,?[-/ ]([0-9]{{4}})|-([0-9]{{2}}))$": "1 ${1} ${2}${3}",
}
# In a column that holds 2012-13, 2011-12 is a fiscal year too, not a month.
_FISCAL_YEAR_PATTERN = r"^[0-9]{4}[-/](?:00|1[3-9]|[2-9][0-9])$"
# These month names are more often the prefix of a code, as in SET-01, than the only month of a column.
_CODE_PREFIX_PATTERN = r"^(?i:gen|set|out|mag)\W"
_ISO_FORMATS = [
    "%Y-%m-%d",
    *(f"%Y-%m-%d{separator}%H:%M:%S%.f{offset}" for separator in "T " for offset in ("", "%#z")),
]
_DEFAULT_FUTURE_YEARS = 10
_PROBE_SIZE = 100
_SIGNIFICANCE_LEVEL = 0.01


class _DateFields(NamedTuple):
    """The groups of `_DATETIME_PATTERN` that hold each field."""

    year: str
    month: str
    day: str


_FIELDS_BY_ORDER = {
    "dmy": _DateFields(year="last", month="middle", day="first"),
    "mdy": _DateFields(year="last", month="first", day="middle"),
    "ymd": _DateFields(year="first", month="middle", day="last"),
}


def parse_iso_dates(text: pl.Series) -> pl.Series | None:
    """Parse a column whose values all have the same ISO 8601 format; None for any other column."""
    probe = text.head(_PROBE_SIZE)
    if not probe.str.contains(r"^[0-9]{4}-[0-9]{2}-[0-9]{2}").all():
        return None
    for iso_format in _ISO_FORMATS:
        if probe.str.to_datetime(iso_format, strict=False).null_count() > probe.null_count():
            continue
        dtype = pl.Datetime("us") if "%H" in iso_format else pl.Date()
        timestamps = text.str.strptime(dtype, iso_format, strict=False, cache=False)
        if timestamps.null_count() == text.null_count():
            extremes = pl.concat([timestamps.to_frame().min(), timestamps.to_frame().max()]).to_series()
            return timestamps if extremes.dt.year().is_between(MINYEAR, MAXYEAR).all() else None
    return None


def parse_date_candidates(
    text: pl.Series, date_order: str | None = None, last_year: int | None = None
) -> pl.DataFrame:
    """Parse each value in the orders "dmy", "mdy" and "ymd", one column each; null where that fails.

    An order that is unconventional for a value is null too, unless it is `date_order`. Two-digit years fall
    in the century that ends with `last_year`. The default is ten years from now, because tables reach far
    into the past (births) and only a little into the future (due dates).
    """
    fields = _normalize_notation(text).str.extract_groups(_DATETIME_PATTERN).struct.unnest()
    current_year = date.today().year
    is_conventional = _match_conventional_orders(current_year)
    last_year = last_year or current_year + _DEFAULT_FUTURE_YEARS
    candidates = fields.select(
        pl.when(is_conventional[order] | (order == date_order))
        .then(_build_timestamp(date_fields, last_year))
        .alias(order)
        for order, date_fields in _FIELDS_BY_ORDER.items()
    )
    if fields["zone"].is_not_null().any():
        return candidates.select(pl.all().dt.replace_time_zone("UTC"))
    return candidates if fields["hour"].is_not_null().any() else candidates.cast(pl.Date)


def parse_times_of_day(text: pl.Series) -> pl.Series:
    """Parse each value as a time of day; null where that fails."""
    return parse_date_candidates("2000-01-01 " + text)["ymd"].cast(pl.Datetime).dt.time()


def _normalize_notation(text: pl.Series) -> pl.Series:
    text = text.str.to_lowercase()
    if text.str.contains(r"\p{L}").any():
        for pattern, replacement in _NOTATION_REWRITES.items():
            text = text.str.replace(pattern, replacement)
    if not text.str.contains(_FISCAL_YEAR_PATTERN).any():
        for pattern, replacement in _MONTH_REWRITES.items():
            text = text.str.replace(pattern, replacement)
    return text


def _match_conventional_orders(current_year: int) -> dict[str, pl.Expr]:
    """Return, by date order, whether it is conventional for a value. Dots or a month name imply year last."""
    is_dotted = pl.col("separator") == "."
    is_numeric = pl.all_horizontal(pl.col("first", "middle").str.contains("^[0-9]"))
    lengths = {field: pl.col(field).str.len_bytes() for field in ("first", "middle", "last")}
    # 1.2.10 is more likely a version than a date.
    is_version = is_dotted & is_numeric & (lengths["first"] + lengths["middle"] < 4) & (lengths["last"] < 4)
    # If yy.mm.dd is parsed day first, its late days of the month become future years.
    has_future_years = _parse_integer("last").is_between(current_year % 100 + 1, 31).any()
    return {
        "dmy": ~is_version,
        "mdy": ~(is_dotted & is_numeric),
        "ymd": (lengths["first"] == 4) | (is_numeric & ~is_version & (~is_dotted | has_future_years)),
    }


def _build_timestamp(date_fields: _DateFields, last_year: int) -> pl.Expr:
    """Evaluate to a naive timestamp, which is in UTC if the value has an offset; null if it is invalid."""
    written_year = _parse_integer(date_fields.year)
    n_year_digits = pl.col(date_fields.year).str.len_bytes()
    expanded_year = last_year - (last_year - written_year) % 100
    year = pl.when(n_year_digits == 4).then(written_year).when(n_year_digits == 2).then(expanded_year)
    written_hour = _parse_integer("hour").fill_null(0)
    hour = (
        pl.when(pl.col("meridiem") == "am")
        .then(written_hour % 12)
        .when(pl.col("meridiem") == "pm")
        .then(written_hour % 12 + 12)
        .otherwise(written_hour)
    )
    local_time = pl.format(
        "{}-{}-{} {}:{}:{}.{}",
        year,
        pl.col(date_fields.month).replace(MONTH_NUMBERS),
        pl.col(date_fields.day),
        hour,
        pl.col("minute").fill_null("00"),
        pl.col("second").fill_null("00"),
        pl.col("fraction").fill_null("0").str.pad_end(6, "0").str.head(6),
    ).str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
    offset_sign = pl.when(pl.col("offset_hours").str.starts_with("-")).then(-1).otherwise(1)
    offset_hours = _parse_integer("offset_hours").fill_null(0)
    offset_minutes = offset_sign * _parse_integer("offset_minutes").fill_null(0)
    timestamp = local_time - pl.duration(minutes=60 * offset_hours + offset_minutes)
    return pl.when(timestamp.dt.year().is_between(MINYEAR, MAXYEAR)).then(timestamp)


def _parse_integer(field: str) -> pl.Expr:
    return pl.col(field).cast(pl.Int64, strict=False)


def is_label_column(text: pl.Series) -> bool:
    """Return whether distinct values only resemble months: SET-01, fiscal years, or days without a year."""
    if text.str.contains(_CODE_PREFIX_PATTERN).all():
        return True
    if len(text) < 2 or not text.str.contains(rf"^(?:[0-9]{{4}}[-/]|(?i:{_MONTH_NAME})-)[0-9]{{2}}$").all():
        return False
    prefix = text.str.head(-3).str.to_lowercase().replace(MONTH_NUMBERS).cast(pl.Int64)
    suffix = text.str.tail(2).cast(pl.Int64)
    if (prefix > 12).any():
        is_fiscal_year = (prefix + 1) % 100 == suffix
        return is_fiscal_year.all()
    if not suffix.is_between(1, 31).all():
        return False
    # Jan-02 is a day if the values are about as dense as days as they are as months, and months are missing.
    days = (31 * prefix + suffix).sort()
    months = (12 * suffix + prefix).sort()
    day_span = days[-1] - days[0]
    month_span = months[-1] - months[0]
    return bool(month_span >= len(text) and day_span < 1.2 * month_span)


def discard_implausible_orders(candidates: pl.DataFrame) -> pl.DataFrame:
    """Set to null each order that has swapped days and years, if another order parses every value."""
    complete_orders = [column for column in candidates if not column.has_nulls()]
    if len(complete_orders) < 2:
        return candidates
    implausible_orders = [column.name for column in complete_orders if _has_swapped_days_and_years(column)]
    if len(implausible_orders) in (0, len(complete_orders)):
        return candidates
    return candidates.with_columns(candidates[order].clear(candidates.height) for order in implausible_orders)


def _has_swapped_days_and_years(timestamps: pl.Series) -> bool:
    """Return whether the dates cover few days of the month, but decades or a long range into the future."""
    dates = timestamps.cast(pl.Date).unique()
    days = dates.dt.day().sort()
    years = dates.dt.year().unique().sort()
    # Monthly statistics and payments do fall only on these days.
    is_monthly = dates.dt.day().is_in([1, 15]) | (dates == dates.dt.month_end())
    if len(years) < 3 or is_monthly.all():
        return False
    day_span = days[-1] - days[0] + 1
    year_span = years[-1] - years[0] + 1
    is_long_range = year_span >= 28 or (year_span >= 10 and years[-1] > date.today().year)
    p_value = (day_span / 30) ** (len(dates) - 1)  # of so narrow a span, if days were uniformly distributed
    return bool(is_long_range and 2 * day_span <= year_span and p_value <= _SIGNIFICANCE_LEVEL)


def find_ambiguous_century(text: pl.Series, timestamps: pl.Series) -> int | None:
    """Return the index of a future date, if other centuries would give the two-digit years a shorter range.

    Births from 30 to 05 and maturities from 25 to 55 both cross the end of the assumed century.
    """
    years = timestamps.dt.year().set(text.str.contains(r"(?:^|[-/., ])[0-9]{4}"), None)
    distinct_years = years.drop_nulls().unique().sort()
    if len(distinct_years) < 2 or distinct_years[-1] <= date.today().year:
        return None
    wraparound_gap = 100 - distinct_years[-1] + distinct_years[0]
    return years.arg_max() if (distinct_years.diff() > wraparound_gap).any() else None
