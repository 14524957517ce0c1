"""`CategoricalEncoder` as ONNX nodes."""

from collections import Counter
from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from bagboost.data.schema.column_encoders import CategoricalEncoder
from bagboost.persistence.onnx.graph import GraphBuilder, Tensor

Key = TypeVar("Key")

_MISSING_CODE = 0
_NO_MATCH = -1


def has_numeric_categories(encoder: CategoricalEncoder) -> bool:
    """Return whether float64 represents every category exactly."""
    return all(
        not isinstance(category, str) and float(category) == category for category in encoder.categories
    )


def encode_categories(
    graph: GraphBuilder, encoder: CategoricalEncoder, column: Tensor, column_label: str
) -> Tensor:
    """Return the float64 feature of `column`: category codes, or ranks with NaN if `encoder` is ordered."""
    if has_numeric_categories(encoder):
        codes = _encode_numbers(graph, encoder, column)
    else:
        codes = _encode_strings(graph, encoder, column, column_label)
    codes = graph.cast(codes, np.float64)
    if not encoder.is_ordered:
        return codes
    is_missing = graph.add_node("Equal", codes, float(_MISSING_CODE))
    return graph.add_node("Where", is_missing, np.nan, graph.add_node("Sub", codes, 1.0))


def _encode_numbers(graph: GraphBuilder, encoder: CategoricalEncoder, column: Tensor) -> Tensor:
    if encoder.truncates_fractions:
        column = graph.add_node("Sub", column, graph.add_node("Mod", column, 1.0, fmod=1))
    codes = {category: code for code, category in enumerate(encoder.categories, 1)}
    return _add_lookup(graph, column, codes, np.float64)


def _encode_strings(
    graph: GraphBuilder, encoder: CategoricalEncoder, column: Tensor, column_label: str
) -> Tensor:
    """Like `encoder`, match the exact text first, and otherwise ignore padding and case."""
    categories = list(map(str, encoder.categories))
    exact_codes = {category: code for code, category in enumerate(categories, 1)}
    if len(exact_codes) < len(categories):
        repeated = Counter(categories).most_common(1)[0][0]
        raise ValueError(
            f"In {column_label}, {repeated} and {repeated!r} are different categories, which an ONNX string "
            "input cannot tell apart; convert the column to one type and fit again."
        )
    if "" in exact_codes:
        graph.empty_category_inputs.add(column)
    # Unless it is a category, "" is missing. It must not match a category of spaces as padded text would.
    exact_matches = _add_lookup(graph, column, {"": _MISSING_CODE} | exact_codes, object, default=_NO_MATCH)
    normalized_matches = _match_normalized_strings(graph, column, _build_normalized_codes(encoder))
    is_unmatched = graph.add_node("Equal", exact_matches, _NO_MATCH)
    return graph.add_node("Where", is_unmatched, normalized_matches, exact_matches)


def _build_normalized_codes(encoder: CategoricalEncoder) -> dict[str, int]:
    """Return the code of each spelling of a category, after stripping and ASCII lowercasing.

    The "C" locale, the only one that every machine has, lowercases only ASCII letters. Categories with other
    letters therefore need an entry for each common capitalization.
    """
    spellings = {
        change_case(str(category).strip())
        for category in encoder.categories
        for change_case in (str, str.lower, str.upper, str.title, str.capitalize)
    }
    unordered_encoder = CategoricalEncoder(encoder.categories)
    # The tab prevents an exact match, so the encoder applies its own normalization.
    return {
        spelling.encode().lower().decode(): int(unordered_encoder.encode_one(f"\t{spelling}", "", {})[0])
        for spelling in sorted(spellings)
    }


def _match_normalized_strings(graph: GraphBuilder, column: Tensor, codes: dict[str, int]) -> Tensor:
    # `StringSplit` with maxsplit=0 strips each string. The extra row keeps its output one column wide when
    # all other rows are blank.
    padded = graph.add_node("Concat", column, np.array(["-"], object), axis=0)
    substrings, _ = graph.add_multi_output_node(2, "StringSplit", padded, maxsplit=0)
    stripped = graph.add_node("Reshape", substrings, [-1])
    lowercased = graph.add_node(
        "StringNormalizer", stripped, case_change_action="LOWER", is_case_sensitive=1, locale="C"
    )
    return graph.add_node("Slice", _add_lookup(graph, lowercased, codes, object), [0], [-1])


def _add_lookup(
    graph: GraphBuilder, keys: Tensor, codes: Mapping[Key, int], key_type: type, default: int = _MISSING_CODE
) -> Tensor:
    return graph.add_node(
        "LabelEncoder",
        keys,
        keys_tensor=np.array(list(codes), key_type),
        values_tensor=np.array(list(codes.values()), np.int64),
        default_tensor=np.array([default], np.int64),
    )
