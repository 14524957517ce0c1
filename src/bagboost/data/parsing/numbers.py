"""Parse formatted numbers: thousands separators, signs, currencies, units and magnitude suffixes."""

import polars as pl

from bagboost.data.parsing.formats import CURRENCY_NAME_PATTERN, DOLLAR_PREFIX_PATTERN, SAMPLE_SIZE

DECIMAL_MARKS = (".", ",")
# A point that cannot be a thousands separator.
DECIMAL_POINT_PATTERN = r"^[-+]?(?:0?\.[0-9]|[0-9]{4,}\.|[0-9]+\.(?:[0-9]{1,2}|[0-9]{4,})(?:$|[eE]))"
CURRENCY_PATTERN = rf"(?:{DOLLAR_PREFIX_PATTERN})?\p{{Sc}}|{CURRENCY_NAME_PATTERN}"

_EXPONENT_PATTERN = r"(?:[eE][-+]?[0-9]+)?"
# Units that may follow a number without a space. Other letters there, as in 12A, indicate a code.
_ATTACHED_UNIT_PATTERN = r"°[CF]?|[km]?g|[kcm]m|ml|kWh?"
_UNIT_PATTERN = (
    rf"(?:\s*(?<suffix_symbol>%|{CURRENCY_PATTERN})"
    r"|\s+(?<spaced_unit>[\p{L}°][\p{L}°/]{0,9}[23]?\.?)"
    rf"|(?<attached_unit>{_ATTACHED_UNIT_PATTERN}))"
)
_NUMBER_PATTERN = (
    rf"^(?<open>\()?(?<sign>[-+])?\s*(?:(?<prefix_symbol>%|{CURRENCY_PATTERN})\s*)?(?<inner_sign>-)?"
    rf"(?<digits>[0-9.,](?:[0-9.,' ]*[0-9.,])?{_EXPONENT_PATTERN})"
    rf"(?<trailing_sign>-)?{_UNIT_PATTERN}?(?<close>\))?$"
)
_SIGN_FIELDS = ("open", "sign", "inner_sign", "trailing_sign")
_UNIT_FIELDS = ("prefix_symbol", "suffix_symbol", "spaced_unit", "attached_unit")
# Retail and accounting notations, and their replacements that match `_NUMBER_PATTERN`.
_ACCOUNTING_REWRITES = {
    r"([0-9][.,])-+(\s|$)": "${1}00${2}",  # 12,- is 12,00
    rf"^({CURRENCY_PATTERN})\s*\(": "(${1}",  # $(12) is ($12)
    rf"\)\s*({CURRENCY_PATTERN})$": "${1})",  # (12) € is (12€)
    r"^(\p{Sc})\s*-$|^-\s*(\p{Sc})$": "${1}${2}0",  # $ - is $0
}
_ASCII_PUNCTUATION = {"\u2212": "-", "\u2013": "-", "\u2019": "'"}
_MAGNITUDE_EXPONENTS = {
    suffix: 3 * power
    for power, suffixes in enumerate(("k", "m mm mn mio million", "b bn mrd billion", "t tn trillion"), 1)
    for suffix in suffixes.split()
}
_MAGNITUDE_PATTERN = rf"([0-9]) ?((?i:{'|'.join(_MAGNITUDE_EXPONENTS)}))(\s*(?:{CURRENCY_PATTERN})?\)?)$"
_MAX_CODE_COUNT = 32
_MAX_SAFE_INT64_DIGITS = 18
_PROBE_SIZE = 100


def parse_unformatted_numbers(text: pl.Series) -> pl.Series | None:
    """Cast `text` to Int64 or Float64; None if any value is not a numeric literal."""
    probe = text.head(_PROBE_SIZE)
    for dtype in (pl.Int64, pl.Float64):
        if probe.cast(dtype, strict=False).null_count() > probe.null_count():
            continue
        numbers = text.cast(dtype, strict=False)
        if numbers.null_count() == text.null_count():
            return numbers
    return None


def has_decimal_point(text: pl.Series) -> bool:
    """Return whether some unformatted number has a point that cannot be a thousands separator."""
    return text.str.contains(DECIMAL_POINT_PATTERN).any()


def is_code_column(text: pl.Series) -> bool:
    """Return whether parsing as numbers would lose information.

    The signs are leading zeros, integers beyond 64 bits, values like 0047E5900, and 1.1 together with 1.10.
    """
    sample = text.head(SAMPLE_SIZE).unique()
    if sample.str.contains(r"^[0-9]{2,}[eE][0-9]+$|^[0-9][eE][0-9]{3,}$").any():
        return True
    if len(sample) <= _MAX_CODE_COUNT:
        decimals = sample.filter(sample.str.contains(r"^[0-9]+\.[0-9]*[1-9]0?$"))
        if decimals.cast(pl.Float64).n_unique() < len(decimals):
            return True
    has_leading_zero = text.str.starts_with("0") & (text != "0")
    candidates = text.filter(has_leading_zero | (text.str.len_bytes() > _MAX_SAFE_INT64_DIGITS))
    integers = candidates.filter(candidates.str.contains(r"^[0-9]+$"))
    is_lossy = integers.str.starts_with("0").any() or integers.cast(pl.Int64, strict=False).has_nulls()
    return is_lossy and not text.str.contains(r"^[-+]?[0-9]*[.,][0-9]").any()


def has_magnitude_suffixes(text: pl.Series) -> bool:
    """Return whether K, M and B are multipliers in this column, not units or parts of codes such as 12B."""
    suffixed = text.filter(text.str.contains("[0-9] ?[kKmMB]$"))
    suffixes = set(suffixed.str.tail(1).unique().str.to_uppercase())
    if suffixes == {"K", "M"}:
        return True
    optional_space = " ?" if len(suffixes) > 1 else ""
    return bool(suffixes) and suffixed.str.contains(rf"[0-9]k$|[.,][0-9]+{optional_space}[KMB]$").any()


def parse_number_candidates(text: pl.Series, has_magnitudes: bool = False) -> pl.DataFrame:
    """Parse each value with a decimal point (column ".") and a decimal comma (","); null where that fails.

    The column "unit" holds the currency, percent sign or word next to the number, or "". A suffix such as M
    is a multiplier if the value has a currency, or if `has_magnitudes`.
    """
    text = text.str.normalize("NFKC").str.replace_many(_ASCII_PUNCTUATION)
    text, exponent = _extract_magnitudes(text, has_magnitudes)
    if text.str.contains("[-(]").any():
        for pattern, replacement in _ACCOUNTING_REWRITES.items():
            text = text.str.replace(pattern, replacement)
    fields = text.str.extract_groups(_NUMBER_PATTERN).struct.unnest().with_columns(text.alias("text"))
    unit = pl.concat_str(_UNIT_FIELDS, separator=" ", ignore_nulls=True)
    exponent += pl.when(unit == "%").then(-2).otherwise(0)
    sign = _parse_sign()
    literal = pl.col("text").cast(pl.Float64, strict=False)
    infinity = pl.when(literal.is_infinite()).then(literal)
    return fields.select(
        *(pl.coalesce(_parse_digits(mark, exponent) * sign, infinity).alias(mark) for mark in DECIMAL_MARKS),
        unit=unit,
    )


def _extract_magnitudes(text: pl.Series, has_magnitudes: bool) -> tuple[pl.Series, pl.Expr]:
    """Return `text` without its magnitude suffixes, and their decimal exponents."""
    if not text.str.contains("[0-9] ?[kKmMbBtT]").any():
        return text, pl.lit(0)
    is_scaled = text.str.contains(
        f"{CURRENCY_PATTERN}|[0-9] ?[kKmMB]$" if has_magnitudes else CURRENCY_PATTERN
    )
    suffixes = text.str.extract(_MAGNITUDE_PATTERN, 2).str.to_lowercase().set(~is_scaled, None)
    exponents = suffixes.replace_strict(_MAGNITUDE_EXPONENTS, default=0, return_dtype=pl.Int32)
    return text.str.replace(_MAGNITUDE_PATTERN, "${1}${3}").zip_with(is_scaled, text), pl.lit(exponents)


def _parse_sign() -> pl.Expr:
    """Evaluate to 1 or -1; null for unbalanced parentheses or more than one negation."""
    negations = [pl.col(field).is_in(["-", "("]).fill_null(False) for field in _SIGN_FIELDS]
    is_balanced = pl.col("open").is_null() == pl.col("close").is_null()
    sign = pl.when(pl.any_horizontal(negations)).then(-1.0).otherwise(1.0)
    return pl.when(is_balanced & (pl.sum_horizontal(negations) < 2)).then(sign)


def _parse_digits(decimal_mark: str, exponent: pl.Expr) -> pl.Expr:
    """Evaluate to the absolute value times `10**exponent`; null if the digits do not fit `decimal_mark`."""
    digits = pl.col("digits")
    separator = "[,' ]" if decimal_mark == "." else "[.' ]"
    # Groups of three digits, or Indian grouping (12,34,567).
    grouped = rf"[1-9][0-9]{{0,2}}(?:{separator}[0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}"
    pattern = rf"^(?:[0-9]*|{grouped})(?:[{decimal_mark}][0-9]*)?{_EXPONENT_PATTERN}$"
    literal = digits.str.replace_all(separator, "").str.replace(decimal_mark, ".", literal=True)
    # Appending the exponent rounds only once, so 35% equals 0.35. A literal that has one is multiplied.
    scaled = pl.format("{}e{}", literal, exponent).cast(pl.Float64, strict=False)
    scaled = scaled.fill_null(literal.cast(pl.Float64, strict=False) * 10.0**exponent)
    return pl.when(digits.str.contains(pattern)).then(scaled)
