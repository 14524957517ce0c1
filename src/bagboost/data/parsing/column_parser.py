"""Parse a column of text as numbers, dates, times, durations, booleans or normalized text."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import polars as pl

from bagboost.data.parsing import dates
from bagboost.data.parsing.distinct_values import DistinctValues
from bagboost.data.parsing.durations import DURATION_HINT_PATTERN, HOURS_MINUTES_PATTERN, parse_durations
from bagboost.data.parsing.formats import (
    MISSING_MARKERS,
    SAMPLE_SIZE,
    VALUE_MISSING_MARKERS,
    TextFormat,
    has_parsable_prefix,
)
from bagboost.data.parsing.locale_inference import FileDialect, LocaleInference
from bagboost.data.parsing.numbers import (
    has_decimal_point,
    has_magnitude_suffixes,
    is_code_column,
    parse_number_candidates,
    parse_unformatted_numbers,
)
from bagboost.data.parsing.options import ParseOptions
from bagboost.data.parsing.time_zones import find_time_zone, parse_utc_offsets
from bagboost.data.parsing.units import convert_units, infer_unit
from bagboost.exceptions import TableError

MISSING_PATTERN = rf"^(?i:{'|'.join(map(pl.escape_regex, MISSING_MARKERS))})$"
BOOLEAN_BY_TEXT = {"true": True, "false": False, "yes": True, "no": False, "1": True, "0": False}

_MAX_EXACT_INTEGER = 2**53
_MIN_VALUES_FOR_SAMPLING = 100
_MIN_ROWS_FOR_FREE_TEXT = 10 * SAMPLE_SIZE
# An ordinal scale, such as 1, 2, 3, "4 or more", has few values, and those that are not numbers recur.
_MAX_ORDINAL_CATEGORIES = 10
_MIN_ORDINAL_UNPARSED_FRACTION = 0.01
# Up to this fraction of rows, or this number of distinct values, unparsed cells are errors in the data.
_MAX_INVALID_FRACTION = 0.1
_MAX_INVALID_VALUES = 3

ColumnKind: TypeAlias = Literal[
    "number",
    "date",
    "time",
    "duration",
    "boolean",
    "category",  # distinct cells stay distinct
    "text",  # stripped, with missing-value markers replaced
    "stored",  # text of a typed file, to which only the user's markers apply
    "verbatim",  # unchanged
]


@dataclass(frozen=True)
class ExpectedType:
    """The required type of a column. Cells that equal one of a model's `categories` are never altered."""

    kind: ColumnKind
    categories: Collection[str] = ()


class ColumnParser:
    """Parse the columns of one table, in any number of batches, and record their formats.

    Parameters
    ----------
    options : ParseOptions
        The user's options.
    warn : callable
        Receives the message of each warning.
    separator : str or None, default=None
        Field separator of the file; None if it is not delimited text.
    training_dialect : FileDialect or None, default=None
        Dialect of the model's training table, which resolves units and ambiguous values.
    """

    def __init__(
        self,
        options: ParseOptions,
        warn: Callable[[str], None],
        separator: str | None = None,
        training_dialect: FileDialect | None = None,
    ) -> None:
        self._options = options
        self._warn = warn
        self._training_dialect = training_dialect or FileDialect()
        user_markers = tuple(dict.fromkeys([*self._training_dialect.missing, *options.missing]))
        self._default_format = TextFormat(missing=user_markers)
        self._lowercase_markers = [*MISSING_MARKERS, *(marker.strip().lower() for marker in user_markers)]
        self._text_formats: dict[str, TextFormat] = {}
        self._time_zones: dict[str, str] = {}
        self.locale_inference = LocaleInference(options, separator, training_dialect)

    @property
    def dialect(self) -> FileDialect:
        """The dialect of the batches parsed so far."""
        text_formats = {name: self.get_format(name) for name in sorted(self._text_formats)}
        return replace(
            self.locale_inference.build_dialect(),
            missing=self._default_format.missing,
            text_formats=text_formats,
        )

    def get_format(self, name: str) -> TextFormat:
        """Return the format of the column `name` in the batches parsed so far."""
        return replace(
            self._text_formats.get(name, self._default_format),
            decimal=self.locale_inference.get_choice("decimal", name),
            date_order=self.locale_inference.get_choice("date_order", name),
            last_year=self.locale_inference.last_year,
        )

    def parse(
        self,
        name: str,
        cells: pl.Series,
        rows: pl.Series,
        expected: ExpectedType | None,
        allow_assumption: bool = True,
        counts: pl.Series | None = None,
    ) -> pl.Series:
        """Parse `cells` as the `expected` type, or infer the type if that is None.

        `rows` holds the row numbers for messages. With `allow_assumption`, an ambiguous column follows the
        other columns, or training. If the cells are distinct values, `counts` is the row count of each.
        """
        kind = expected.kind if expected else None
        categories = expected.categories if expected else ()
        if kind == "verbatim":
            return cells
        if cells.dtype == pl.String:
            if markers := [marker for marker in self._default_format.missing if marker not in categories]:
                cells = cells.set(cells.str.strip_chars().is_in(markers).fill_null(False), None)
            if kind == "text":
                cells = self._normalize_text(DistinctValues(name, cells, rows, counts), categories)
            elif kind != "stored":
                parsed = self._parse_unformatted_cells(name, cells, kind)
                if parsed is None:
                    parsed = self._parse_formatted_cells(
                        DistinctValues(name, cells, rows, counts), kind, allow_assumption
                    )
                cells = parsed
        if cells.dtype.is_numeric() and (missing_numbers := self._default_format.missing_numbers):
            cells = cells.set(cells.cast(pl.Float64).is_in(missing_numbers).fill_null(False), None)
        return cells

    def _get_training_format(self, name: str) -> TextFormat:
        return self._training_dialect.text_formats.get(name, self._default_format)

    def _parse_unformatted_cells(
        self, name: str, cells: pl.Series, kind: ColumnKind | None
    ) -> pl.Series | None:
        """Parse numeric literals, ISO dates or free text without finding the distinct values; else None."""
        if kind in (None, "number") and (numbers := self._parse_unformatted_numbers(name, cells)) is not None:
            if kind is None and is_code_column(cells):
                has_fixed_length = cells.str.len_bytes().drop_nulls().n_unique() == 1
                return cells if has_fixed_length else None  # other codes may need a warning
            return numbers
        if kind in (None, "date") and (timestamps := dates.parse_iso_dates(cells)) is not None:
            if not _has_time_zone(timestamps):
                return timestamps
            is_sampled = timestamps.dt.date().is_first_distinct()  # suffices, as every cell has an offset
            time_zone = self._infer_time_zone(name, cells.filter(is_sampled), timestamps.filter(is_sampled))
            return timestamps.dt.convert_time_zone(time_zone)
        if kind is None and not self._default_format.missing and _is_normalized_free_text(cells):
            return cells
        return None

    def _parse_unformatted_numbers(self, name: str, text: pl.Series) -> pl.Series | None:
        """Parse numbers that have no unit or thousands separator, and an unambiguous decimal mark."""
        if text.null_count() == len(text):
            return text.cast(pl.Float64)
        if self._get_training_format(name).unit == "%":
            return None
        decimal_mark = "," if text.head(SAMPLE_SIZE).str.contains(",", literal=True).any() else "."
        if decimal_mark == ",":
            is_formatted = text.head(SAMPLE_SIZE).str.contains("[^-+0-9,eE]").any()
            if is_formatted or text.str.contains(".", literal=True).any():
                return None
            text = text.str.replace(",", ".", literal=True)
        numbers = parse_unformatted_numbers(text)
        if numbers is None or numbers.dtype == pl.Int64:
            return numbers
        if self._options.decimal not in (None, decimal_mark) or not has_decimal_point(text.head(SAMPLE_SIZE)):
            return None
        self.locale_inference.record_choice("decimal", name, decimal_mark)
        return numbers.fill_nan(None)

    def _parse_formatted_cells(
        self, values: DistinctValues, kind: ColumnKind | None, allow_assumption: bool
    ) -> pl.Series:
        """Parse each distinct value once, and return one result per cell."""
        lowercase = values.text.str.to_lowercase()
        is_missing = lowercase.is_in([*self._lowercase_markers, *VALUE_MISSING_MARKERS])
        non_missing = values.drop_values(is_missing)
        parsed = self._parse_by_kind(non_missing, lowercase.filter(~is_missing), kind, allow_assumption)
        if parsed is not None:
            return non_missing.map_to_cells(parsed)
        text = self._normalize_text(values)
        return text.cast(pl.Float64) if text.null_count() == len(text) else text

    def _parse_by_kind(
        self, values: DistinctValues, lowercase: pl.Series, kind: ColumnKind | None, allow_assumption: bool
    ) -> pl.Series | None:
        """Return one result per distinct value, or None if the column is text."""
        if kind == "boolean" or (kind in (None, "category") and _match_all(lowercase, "^(?:true|false)$")):
            booleans = lowercase.replace_strict(BOOLEAN_BY_TEXT, default=None, return_dtype=pl.Boolean)
            values.check_all_parsed(booleans, "true and false", is_required=True)
            return booleans
        if kind == "category":
            return _parse_integer_codes(values.text)
        if kind == "time" or (kind is None and _match_all(lowercase, dates.TIME_OF_DAY_PATTERN)):
            times = dates.parse_times_of_day(lowercase)
            values.check_all_parsed(times, "times of day", is_required=True)
            return times
        is_required = kind is not None
        if not is_required and not has_parsable_sample(values.text):
            return None
        parsed = None
        if kind in (None, "number"):
            parsed = self._parse_numbers(values, is_required, allow_assumption)
        if parsed is None and kind in (None, "date"):
            parsed = self._parse_dates(values, is_required, allow_assumption)
        if parsed is None:
            parsed = self._parse_durations(values, lowercase, is_required)
        return parsed

    def _normalize_text(self, values: DistinctValues, categories: Collection[str] = ()) -> pl.Series:
        """Strip the cells and replace markers with nulls, except in cells that are in `categories`."""
        text = values.text
        is_missing = text.str.to_lowercase().is_in(self._lowercase_markers)
        if (
            "NA" not in self._default_format.missing
            and not categories
            and _are_region_codes(text.filter(~is_missing))
        ):
            is_missing &= text != "NA"
        known_categories = pl.Series(list(categories), dtype=pl.String).implode()
        normalized = text.set(is_missing & ~text.is_in(known_categories), None)
        return values.map_to_cells(values.raw.zip_with(values.raw.is_in(known_categories), normalized))

    def _parse_numbers(
        self, values: DistinctValues, is_required: bool, allow_assumption: bool
    ) -> pl.Series | None:
        name = values.name
        if not is_required and is_code_column(values.text):
            self._warn_of_leading_zero(values)
            return None
        if (numbers := self._parse_unformatted_numbers(name, values.text)) is not None:
            return numbers
        known_format = self._training_dialect.text_formats.get(name) or self._text_formats.get(name)
        has_magnitudes = known_format.has_magnitudes if known_format else has_magnitude_suffixes(values.text)
        candidates = parse_number_candidates(values.text, has_magnitudes)
        if known_format:
            unit = known_format.unit
        else:
            unit = infer_unit(candidates["unit"], None if is_required else values.count_rows())
        candidates = convert_units(candidates, unit, is_known_format=known_format is not None)
        type_name = f"numbers in {unit!r}" if unit else "numbers"
        if not self._accept_type(values, candidates, type_name, is_required):
            return None
        numbers = self.locale_inference.select_candidates("decimal", values, candidates, allow_assumption)
        if len(numbers):
            self._text_formats[name] = replace(self._default_format, unit=unit, has_magnitudes=has_magnitudes)
        needs_float = (numbers != numbers.round()).any() or not (numbers.abs() < _MAX_EXACT_INTEGER).all()
        return numbers if needs_float else numbers.cast(pl.Int64)

    def _warn_of_leading_zero(self, codes: DistinctValues) -> None:
        """Warn if the integers differ in length: codes rarely do, so a leading zero may be a typo."""
        has_leading_zero = codes.text.str.contains("^0[0-9]+$")
        integers = codes.text.filter(codes.text.str.contains("^-?[0-9]+$"))
        is_mostly_integers = 2 * len(integers) > len(codes.text)
        if has_leading_zero.any() and is_mostly_integers and integers.str.len_bytes().n_unique() > 1:
            self._warn(
                f"Column {codes.name!r} has a leading zero ({codes.text.filter(has_leading_zero)[0]!r} in "
                f"row {codes.find_first_row(has_leading_zero)}), so it is read as text. "
                "If it holds quantities, remove the zeros."
            )

    def _parse_dates(
        self, values: DistinctValues, is_required: bool, allow_assumption: bool
    ) -> pl.Series | None:
        if not is_required and dates.is_label_column(values.text):
            return None
        candidates = dates.parse_date_candidates(
            values.text, self._options.date_order, self.locale_inference.last_year
        )
        if not self._accept_type(values, candidates, "dates", is_required):
            return None
        if not (self._options.date_order or self._get_training_format(values.name).date_order):
            candidates = dates.discard_implausible_orders(candidates)
        timestamps = self.locale_inference.select_candidates(
            "date_order", values, candidates, allow_assumption
        )
        if not self.locale_inference.last_year:
            _check_century(values, timestamps)
        self._text_formats[values.name] = self._default_format
        if not _has_time_zone(timestamps):
            return timestamps
        return timestamps.dt.convert_time_zone(self._infer_time_zone(values.name, values.text, timestamps))

    def _infer_time_zone(self, name: str, text: pl.Series, timestamps: pl.Series) -> str:
        """Return the time zone that matches the UTC offsets in `text`. The first batch determines it."""
        offsets = parse_utc_offsets(text)
        is_naive = offsets.is_null() & timestamps.is_not_null()
        if is_naive.any():
            cell = text.filter(is_naive)[0]
            raise TableError(
                f"Some times in column {name!r} have a time zone, but {cell!r} has none; add it."
            )
        if name not in self._time_zones:
            self._time_zones[name] = find_time_zone(timestamps, offsets)
        return self._time_zones[name]

    def _parse_durations(
        self, values: DistinctValues, lowercase: pl.Series, is_required: bool
    ) -> pl.Series | None:
        if not is_required and not lowercase.str.contains(DURATION_HINT_PATTERN).any():
            return None
        has_two_fields = lowercase.str.contains(HOURS_MINUTES_PATTERN)
        # In a column that holds 1:02:10, 45:30 may be minutes and seconds, so the rarer form is not parsed.
        is_rarer_form = has_two_fields if 2 * has_two_fields.sum() <= len(lowercase) else ~has_two_fields
        durations = parse_durations(lowercase).set(is_rarer_form, None)
        if not self._accept_type(values, durations.to_frame(), "durations", is_required):
            return None
        if not is_required and has_two_fields.all():
            self._warn(f"Column {values.name!r} is read as hours and minutes, as in {values.text[0]!r}.")
        return durations

    def _accept_type(
        self, values: DistinctValues, candidates: pl.DataFrame, type_name: str, is_required: bool
    ) -> bool:
        """Return whether every value has a candidate. Raise if only a few have none, or if `is_required`."""
        parsed = candidates.select(pl.coalesce(pl.all())).to_series()
        n_values = len(parsed)
        n_unparsed = parsed.null_count()
        if n_unparsed and not is_required:
            if n_unparsed == n_values:
                return False
            n_unparsed_rows = values.count_rows(parsed.is_null())
            unparsed_fraction = n_unparsed_rows / values.count_rows()
            is_ordinal_scale = (
                n_values <= _MAX_ORDINAL_CATEGORIES
                and unparsed_fraction > _MIN_ORDINAL_UNPARSED_FRACTION
                and n_unparsed_rows > 2 * n_unparsed
            )
            has_few_unparsed = unparsed_fraction <= _MAX_INVALID_FRACTION or (
                n_unparsed <= _MAX_INVALID_VALUES and n_values > 2 * n_unparsed
            )
            if is_ordinal_scale or not has_few_unparsed:
                has_many_parsed_values = n_values > _MAX_ORDINAL_CATEGORIES and n_values >= 2 * n_unparsed
                if unparsed_fraction <= 0.5 or has_many_parsed_values:
                    self._warn(
                        f"{values.describe_unparsed_cells(parsed, type_name)}, so it is read as categories."
                    )
                return False
        values.check_all_parsed(parsed, type_name, is_required)
        return True


def has_parsable_sample(text: pl.Series) -> bool:
    """Return whether a sample has any number, date or duration, which avoids parsing a column of words."""
    sample = text.gather_every(len(text) // SAMPLE_SIZE + 1).str.strip_chars()
    if not has_parsable_prefix(sample.to_list()):
        return False
    if (
        len(text) < _MIN_VALUES_FOR_SAMPLING
        or sample.str.to_lowercase().str.contains(DURATION_HINT_PATTERN).any()
    ):
        return True
    number_candidates = parse_number_candidates(sample, has_magnitudes=True).drop("unit")
    date_candidates = dates.parse_date_candidates(sample)
    return any(column.is_not_null().any() for column in (*number_candidates, *date_candidates))


def _is_normalized_free_text(cells: pl.Series) -> bool:
    """Return whether a long column of mostly distinct text is ASCII, without padding or missing markers."""
    if len(cells) <= _MIN_ROWS_FOR_FREE_TEXT:
        return False
    sample = cells.gather_every(len(cells) // SAMPLE_SIZE).drop_nulls()
    if sample.n_unique() <= SAMPLE_SIZE / 2 or has_parsable_sample(sample):
        return False
    is_stripped_ascii = cells.str.strip_chars().str.len_chars().sum() == cells.str.len_bytes().sum()
    return is_stripped_ascii and not cells.str.contains(MISSING_PATTERN).any()


def _parse_integer_codes(text: pl.Series) -> pl.Series | None:
    """Parse distinct codes as integers; None unless all are integers and remain distinct."""
    if not text.str.contains(r"^-?(?:0|[1-9][0-9]{0,17})(?:\.0)?$").all():
        return None
    numbers = parse_unformatted_numbers(text)
    if numbers is None or numbers.n_unique() != len(text):
        return None
    return numbers.cast(pl.Int64)


def _check_century(values: DistinctValues, timestamps: pl.Series) -> None:
    index = dates.find_ambiguous_century(values.text, timestamps)
    if index is not None:
        year = timestamps[index].year
        raise values.make_ambiguity_error(
            index,
            f"may be in {year - 100} or {year}",
            "Pass --last-year with the latest year that the file's two-digit years can stand for.",
        )


def _are_region_codes(text: pl.Series) -> bool:
    """Return whether most values are codes such as DE or EMEA, among which NA is Namibia or North America."""
    n_codes = text.str.contains("^[A-Z]{2,5}$").sum()
    return len(text) > 1 and 2 * n_codes >= len(text) and not text.is_in(["YES", "TRUE"]).any()


def _match_all(text: pl.Series, pattern: str) -> bool:
    return len(text) > 0 and text.str.contains(pattern).all()


def _has_time_zone(timestamps: pl.Series) -> bool:
    return isinstance(timestamps.dtype, pl.Datetime) and timestamps.dtype.time_zone is not None
