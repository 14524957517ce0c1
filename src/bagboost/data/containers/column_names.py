"""Normalize and match column names, and resolve the columns that a parameter refers to."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, TypeAlias

import numpy as np

from bagboost.data.alignment import convert_series_to_dict

ColumnName: TypeAlias = Any
"""Usually a string; pandas also allows numbers, None and tuples."""

_MAX_QUOTED_LENGTH = 60


def normalize_column_name(name: object) -> ColumnName:
    """Return a name that can be saved and compared. NaN and objects of other types become strings."""
    if isinstance(name, (np.number, np.bool_, np.str_)):
        name = name.item()
    if isinstance(name, tuple):
        return tuple(map(normalize_column_name, name))
    if name is None or (type(name) in (str, int, bool, float) and name == name):
        return name
    return str(name)


def match_column_names(
    required_names: list[ColumnName],
    training_names: Container[ColumnName],
    names: list[ColumnName],
    estimator_name: str,
) -> list[int]:
    """Return the index in `names` of each of `required_names`, a subset of `training_names`.

    A name not seen in training also matches by its text, so the header "3" matches the training name 3.
    """
    reject_duplicate_names(names, required_names)
    indices_by_name = {name: index for index, name in enumerate(names)}
    unmatched = {str(name): index for name, index in indices_by_name.items() if name not in training_names}
    indices = [indices_by_name.get(name, unmatched.get(str(name), -1)) for name in required_names]
    missing_names = [name for name, index in zip(required_names, indices, strict=True) if index < 0]
    if missing_names:
        similar_names = get_close_matches(str(missing_names[0]), unmatched, 1)
        hint = f" Is {similar_names[0]!r} meant to be {missing_names[0]!r}?" if similar_names else ""
        raise ValueError(
            f"X is missing {len(missing_names)} column(s) that {estimator_name} was fitted with: "
            f"{format_examples(missing_names)}. Add or rename them; use NaN where a value is not known.{hint}"
        )
    return indices


def check_n_columns(n_columns: int, n_expected: int, estimator_name: str) -> None:
    if n_columns != n_expected:
        # scikit-learn's estimator checks require this wording.
        raise ValueError(
            f"X has {n_columns} features, but {estimator_name} is expecting {n_expected} features as input."
        )


def reject_duplicate_names(names: list[ColumnName], required_names: list[ColumnName]) -> None:
    """Raise if any of `required_names` occurs more than once in `names`."""
    counts = Counter(names)
    if duplicates := [name for name in dict.fromkeys(required_names) if counts[name] > 1]:
        raise ValueError(f"X has duplicate column names: {format_examples(duplicates)}. Make them unique.")


def format_column_label(names: list[ColumnName] | None, index: int) -> str:
    """Return the label of a column in messages, such as "column 'age'" or "column 3"."""
    return f"column {index if names is None else names[index]!r}"


def shorten_text(value: object) -> object:
    """Truncate a long string, so that a message never quotes a whole document. Other values are unchanged."""
    if isinstance(value, str) and len(value) > _MAX_QUOTED_LENGTH:
        return value[: _MAX_QUOTED_LENGTH - 3] + "..."
    return value


def format_examples(values: Sequence[object], max_values: int = 10) -> str:
    listing = ", ".join(repr(shorten_text(value)) for value in values[:max_values])
    return f"{listing}, ..." if len(values) > max_values else listing


def find_column_index(
    key: object, parameter: str, indices_by_name: dict[ColumnName, int], n_columns: int
) -> int:
    """Resolve `key` as a name or, failing that, as an index. Errors cite `parameter`."""
    key = normalize_column_name(key)
    if key in indices_by_name:
        return indices_by_name[key]
    if type(key) is int and -n_columns <= key < n_columns:
        return key % n_columns
    remedy = f"an index below {n_columns}."
    if indices_by_name:
        remedy = f"one of the names {format_examples(list(indices_by_name))} or {remedy}"
    elif type(key) is not int:
        remedy += " Only a data frame has column names."
    raise ValueError(f"{parameter} refers to {key!r}, which is not a column of X; use {remedy}")


def resolve_column_indices(
    selection: Any, names: list[ColumnName] | None, n_columns: int, parameter: str = "categorical_features"
) -> set[int]:
    """Return the columns that `parameter=selection` lists by name, by index or as a mask."""
    if selection is None or (isinstance(selection, str) and selection in ("auto", "from_dtype")):
        return set()
    if isinstance(selection, str) or not np.iterable(selection):
        raise ValueError(f"{parameter} must be 'auto' or a list of columns, not {selection!r}.")
    if all(map(_is_boolean, selection)):
        selection = convert_series_to_dict(selection, parameter)
    if isinstance(selection, Mapping) and all(map(_is_boolean, selection.values())):
        # A labeled mask, such as X.dtypes == object, is matched by name if the columns have names.
        if names is None:
            selection = list(selection.values())
        else:
            selection = [name for name, is_selected in selection.items() if is_selected]
    keys = list(map(normalize_column_name, selection))
    if keys and all(map(_is_boolean, keys)):
        if len(keys) != n_columns:
            raise ValueError(f"{parameter} is a mask of length {len(keys)}, but X has {n_columns} columns.")
        return set(np.flatnonzero(keys).tolist())
    indices_by_name = {name: index for index, name in enumerate(names or [])}
    return {find_column_index(key, parameter, indices_by_name, n_columns) for key in keys}


def _is_boolean(value: object) -> bool:
    return isinstance(value, (bool, np.bool_))
