"""Infer the decimal mark and the date order of a table from its values.

A *choice* is a value of one of these two options, such as "," or "dmy". A frame of *candidates* has one
column per choice and one row per distinct value, and is null where the choice cannot parse the value.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import polars as pl

from bagboost.data.parsing.distinct_values import DistinctValues
from bagboost.data.parsing.formats import TextFormat
from bagboost.data.parsing.options import ParseOptions, format_flag
from bagboost.exceptions import AmbiguityError, TableError

LocaleOption: TypeAlias = Literal["decimal", "date_order"]

# A four-digit year or a month name determines the order of its own date, but not that of other dates.
_EXPLICIT_ORDER_PATTERN = r"^[0-9]{4}|^[0-9]{2}[-/][0-9]{4}$|\p{L}{3}.*[-/., ][0-9]{2,4}(?:$|[ T,])"
_SEPARATOR_SAMPLE_SIZE = 100


@dataclass(frozen=True)
class FileDialect:
    """The inferred formatting of a file. A field is None if the file does not determine it."""

    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    last_year: int | None = None
    date_separators: str = "-/. "  # of the dates in `date_order`
    missing: tuple[str, ...] = ()  # the user's missing-value markers
    text_formats: Mapping[str, TextFormat] = field(default_factory=dict)  # by column name
    has_all_units: bool = False  # whether a numeric column without a text format is known to have no unit


class LocaleInference:
    """Accumulate the choices that the columns of one table prove, and resolve ambiguous values with them."""

    def __init__(
        self, options: ParseOptions, separator: str | None, training_dialect: FileDialect | None
    ) -> None:
        self._options = options
        self._separator = separator
        self._training_dialect = training_dialect or FileDialect()
        self.last_year = options.last_year or self._training_dialect.last_year
        self._table_choices: dict[LocaleOption, set[str]] = {"decimal": set(), "date_order": set()}
        self._date_separators_by_order: dict[str | None, set[str]] = defaultdict(set)
        # Both are keyed by option and column name.
        self._proven_choices: dict[tuple[LocaleOption, str], str] = {}
        self._assumed_choices: dict[tuple[LocaleOption, str], str] = {}

    def build_dialect(self) -> FileDialect:
        """Return the table-wide part of the dialect, from the columns parsed so far."""
        date_order = self._options.date_order or self._get_table_choice("date_order")
        return FileDialect(
            separator=self._separator,
            decimal=self._options.decimal or self._get_table_choice("decimal"),
            date_order=date_order,
            last_year=self.last_year,
            date_separators="".join(sorted(self._date_separators_by_order[date_order])),
            # A workbook or Parquet file, which has no separator, can store 15% as the number 0.15.
            has_all_units=self._separator is not None,
        )

    def get_choice(self, option: LocaleOption, name: str) -> str | None:
        """Return the choice that applies to the column `name`, if any is known."""
        return (
            self._proven_choices.get((option, name))
            or self._assumed_choices.get((option, name))
            or _get_option(self._options, option)
            or self._get_table_choice(option)
        )

    def record_choice(self, option: LocaleOption, name: str, choice: str) -> None:
        """Record that the column `name` proves `choice`. Raise if an earlier batch assumed another."""
        assumed_choice = self._assumed_choices.get((option, name), choice)
        if assumed_choice != choice:
            flag = format_flag(option)
            raise TableError(
                f"The first rows of column {name!r} were read as with {flag} {assumed_choice!r}, but later "
                f"ones need {choice!r}. Pass {flag} explicitly."
            )
        self._proven_choices[option, name] = choice
        self._table_choices[option].add(choice)

    def select_candidates(
        self, option: LocaleOption, values: DistinctValues, candidates: pl.DataFrame, allow_assumption: bool
    ) -> pl.Series:
        """Return one candidate per value. Values that have only one determine the choice for the others.

        With `allow_assumption`, a column that proves no choice follows the other columns, or training.
        """
        first_candidates = candidates.select(pl.coalesce(candidates.columns)).to_series()
        is_ambiguous = _find_ambiguous_values(candidates, first_candidates)
        viable_choices = [column.name for column in candidates.filter(is_ambiguous) if not column.has_nulls()]
        proven_choices = _find_proven_choices(option, values, candidates, viable_choices)
        is_mixed = len(proven_choices) > 1

        choice = _get_option(self._options, option)
        # Columns may differ in their date order, so that option applies only to those that prove none.
        if len(proven_choices) == 1 and (choice is None or option == "date_order"):
            self.record_choice(option, values.name, proven_choices[0])
        if not is_mixed:
            choice = self._proven_choices.get((option, values.name), choice)
        if option == "date_order":
            self._date_separators_by_order[choice] |= _find_date_separators(values.text)
        if not is_ambiguous.any():
            return first_candidates

        if choice is None and allow_assumption and not is_mixed:
            choice = self._assume_choice(
                option, values.name, values.text.filter(is_ambiguous), viable_choices
            )
        if choice and not is_mixed:
            self._assumed_choices[option, values.name] = choice
        if choice is None or candidates[choice].filter(is_ambiguous).has_nulls():
            listed_candidates = candidates.select(viable_choices) if len(viable_choices) > 1 else candidates
            raise _make_ambiguity_error(option, values, listed_candidates, is_ambiguous, is_mixed)
        return candidates[choice].fill_null(first_candidates)

    def _get_table_choice(self, option: LocaleOption) -> str | None:
        """Return the choice on which all columns that prove one agree."""
        choices = self._table_choices[option]
        return next(iter(choices)) if len(choices) == 1 else None

    def _assume_choice(
        self, option: LocaleOption, name: str, ambiguous_text: pl.Series, viable_choices: list[str]
    ) -> str | None:
        training = self._training_dialect
        # If the training table had no common choice, the column's choice in training applies.
        if name in training.text_formats and not _get_option(training, option):
            column_choice = _get_option(training.text_formats[name], option)
            is_same_dialect = option == "date_order" or training.separator in (None, self._separator)
            if column_choice and is_same_dialect:
                return column_choice
        if option == "date_order":
            return self._assume_date_order(ambiguous_text, may_start_with_year="ymd" in viable_choices)
        return self._assume_decimal_mark(ambiguous_text)

    def _assume_date_order(self, ambiguous_text: pl.Series, may_start_with_year: bool) -> str | None:
        """Return the date order of the other columns, or else that of training."""
        # 31.01.24 does not determine the position of the year in 24/01/31, so the separators must match.
        required_separators = _find_date_separators(ambiguous_text) if may_start_with_year else set()
        if self._table_choices["date_order"]:
            table_order = self._get_table_choice("date_order")
            if required_separators <= self._date_separators_by_order[table_order]:
                return table_order
        if required_separators <= set(self._training_dialect.date_separators):
            return self._training_dialect.date_order
        return None

    def _assume_decimal_mark(self, ambiguous_text: pl.Series) -> str | None:
        """Return the decimal mark of the other columns, of training, or the one that the notation implies."""
        if self._table_choices["decimal"]:
            return self._get_table_choice("decimal")
        if self._training_dialect.decimal and self._training_dialect.separator == self._separator:
            return self._training_dialect.decimal
        # After a leading dollar, pound, yen or rupee sign, a comma is a thousands separator.
        if ambiguous_text.str.contains("^[-(]?[$£¥₹][^.]*$").all():
            return "."
        # In a comma-separated file, 1.234 is a fraction. With a trailing zero, 1.600 stays ambiguous.
        if self._separator == "," and ambiguous_text.str.contains(r"\.[0-9]{2}[1-9]$").all():
            return "."
        return None


def _get_option(source: ParseOptions, option: LocaleOption) -> str | None:
    return source.decimal if option == "decimal" else source.date_order


def _find_ambiguous_values(candidates: pl.DataFrame, first_candidates: pl.Series) -> pl.Series:
    """Return whether each value has two candidates that differ."""
    is_ambiguous = pl.repeat(False, candidates.height, eager=True)
    for column in candidates:
        is_ambiguous |= (column != first_candidates).fill_null(False)
    return is_ambiguous


def _find_proven_choices(
    option: LocaleOption, values: DistinctValues, candidates: pl.DataFrame, viable_choices: list[str]
) -> list[str]:
    """Return each choice that is the only one to parse some value, or else all of the ambiguous values."""
    is_conclusive = candidates.select(pl.sum_horizontal(pl.all().is_not_null())).to_series() == 1
    if option == "date_order":
        is_conclusive &= ~values.text.str.contains(_EXPLICIT_ORDER_PATTERN)
    proven_choices = [
        column.name for column in candidates.filter(is_conclusive) if column.is_not_null().any()
    ]
    if not proven_choices and len(viable_choices) == 1:
        return viable_choices
    return proven_choices


def _make_ambiguity_error(
    option: LocaleOption,
    values: DistinctValues,
    candidates: pl.DataFrame,
    is_ambiguous: pl.Series,
    is_mixed: bool,
) -> AmbiguityError:
    index = is_ambiguous.arg_true()[0]
    alternatives = " or ".join(
        f"{format_flag(option)} {choice!r} for {value}"
        for choice, value in candidates.row(index, named=True).items()
        if value is not None
    )
    predicate = "can be read in more than one way"
    if is_mixed:
        predicate += ", and the column mixes them"
    return values.make_ambiguity_error(index, predicate, f"Pass {alternatives}.")


def _find_date_separators(text: pl.Series) -> set[str]:
    return set(text.head(_SEPARATOR_SAMPLE_SIZE).str.extract(r"[0-9]([-/. ])").drop_nulls())
