"""Parse durations: 26:05:10, "1 days 02:05:10", "1h 30m" and ISO 8601's PT1H30M."""

import polars as pl

HOURS_MINUTES_PATTERN = r"^-?[0-9]+:[0-9]{2}$"
_SECONDS_PER_UNIT = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
_CLOCK_PATTERN = (
    r"^(?:(?<days>-?[0-9]{1,6}) days?,? \+?|(?<sign>-))?"
    r"(?<hours>[0-9]{1,6}):(?<minutes>[0-5][0-9])(?::(?<seconds>[0-5][0-9](?:\.[0-9]+)?))?$"
)
_DESIGNATOR_PATTERN = (
    r"^(?<sign>-)?p?(?:(?<days>[0-9]{1,6}) ?d ?)?t?(?:(?<hours>[0-9]{1,6}) ?h ?)?"
    r"(?:(?<minutes>[0-9]{1,6}) ?m(?:in)? ?)?(?:(?<seconds>[0-9]{1,9}(?:\.[0-9]+)?) ?s)?$"
)
# A single designator, as in 3D or 5m, does not show that a column holds durations.
DURATION_HINT_PATTERN = r"^-?pt[0-9]|[0-9] ?(?:[dh]|m|min)[ t]?[0-9]+ ?[hms]|[0-9]:[0-5][0-9]"


def parse_durations(text: pl.Series) -> pl.Series:
    """Parse lowercase values as durations; null where that fails. Two fields are hours and minutes."""
    seconds = _parse_seconds(text, _CLOCK_PATTERN).fill_null(_parse_seconds(text, _DESIGNATOR_PATTERN))
    return (seconds * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))


def _parse_seconds(text: pl.Series, pattern: str) -> pl.Series:
    terms = [pl.col(unit).cast(pl.Float64) * n_seconds for unit, n_seconds in _SECONDS_PER_UNIT.items()]
    total = pl.when(pl.coalesce(terms).is_not_null()).then(pl.sum_horizontal(terms))
    signed_total = pl.when(pl.col("sign").is_null()).then(total).otherwise(-total)
    return text.str.extract_groups(pattern).struct.unnest().select(signed_total).to_series()
