"""Converting `monotonic_cst` and `interaction_cst` from input columns to encoded features."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeAlias, TypeGuard

import numpy as np

from bagboost.data.alignment import convert_series_to_dict
from bagboost.data.schema.column_filter import RETAINED
from bagboost.data.schema.schema import Schema
from bagboost.typing import ArrayLike, ColumnKey

MonotonicConstraints: TypeAlias = "Mapping[ColumnKey, int] | ArrayLike | None"
InteractionConstraints: TypeAlias = Sequence[Collection[ColumnKey]] | Literal["no_interactions"] | None

# Among identical columns, those of the highest priority are retained.
_INTERACTION_PRIORITY = 1
_MONOTONIC_PRIORITY = 2


def retain_constrained_duplicates(schema: Schema, monotonic_cst: object, interaction_cst: object) -> Schema:
    """Of identical columns, retain those that a constraint names instead of the first.

    Columns of `monotonic_cst` take precedence, because an unconstrained copy would defeat the constraint.
    Returns `schema` itself if nothing changes.
    """
    statuses = np.array(schema.column_status)
    # A status of 0 or more is the index of the column that this one duplicates.
    if (statuses < 0).all():
        return schema
    priorities = np.zeros(schema.n_columns, np.int64)
    if interaction_cst is not None and not isinstance(interaction_cst, str):
        priorities[_read_interaction_sets(interaction_cst, schema).any(axis=0)] = _INTERACTION_PRIORITY
    if monotonic_cst is not None:
        priorities[_read_directions(monotonic_cst, schema) != 0] = _MONOTONIC_PRIORITY
    for original in np.unique(statuses[(statuses >= 0) & (priorities > 0)]):
        copies = np.append(original, np.flatnonzero(statuses == original))
        retained = copies[priorities[copies] == priorities[copies].max()]
        statuses[copies] = retained[0]
        statuses[retained] = RETAINED
    return (
        schema
        if statuses.tolist() == schema.column_status
        else replace(schema, column_status=statuses.tolist())
    )


def find_monotonic_columns(monotonic_cst: object, schema: Schema) -> np.ndarray:
    """Return the mask of the input columns that have a direction."""
    if monotonic_cst is None:
        return np.zeros(schema.n_columns, bool)
    return _read_directions(monotonic_cst, schema) != 0


def resolve_monotonic_constraints(monotonic_cst: object, schema: Schema, n_outputs: int) -> np.ndarray | None:
    """Return -1, 0 or 1 for each feature; None if no column is constrained."""
    if monotonic_cst is None:
        return None
    directions = _read_directions(monotonic_cst, schema)
    for index in np.flatnonzero(directions):
        column = schema.columns[index]
        is_from_column = schema.source_columns == index
        if schema.category_counts[is_from_column].any() or is_from_column.sum() > 1:
            raise ValueError(
                f"monotonic_cst names column {column.name!r}, which is a {column.kind} column. "
                "Only a column that is read as one number can be constrained; convert it or omit it."
            )
    if directions.any() and n_outputs > 1:
        raise ValueError(
            "monotonic_cst needs a single output: two classes, one target column or one quantile. Remove it, "
            "or fit one model per output."
        )
    return directions[schema.source_columns] if directions.any() else None


def resolve_interaction_constraints(interaction_cst: object, schema: Schema) -> np.ndarray | None:
    """Return the mask [interaction set, feature]. Columns in no list form one more set."""
    if interaction_cst is None:
        return None
    if isinstance(interaction_cst, str) and interaction_cst == "no_interactions":
        return np.arange(schema.n_columns)[:, None] == schema.source_columns
    sets = _read_interaction_sets(interaction_cst, schema)
    return np.vstack([sets, ~sets.any(axis=0)])[:, schema.source_columns]


def _read_directions(monotonic_cst: Any, schema: Schema) -> np.ndarray:
    """Return the direction of each input column."""
    monotonic_cst = convert_series_to_dict(monotonic_cst, "monotonic_cst")
    if isinstance(monotonic_cst, Mapping):
        requested = {
            schema.get_column_index(name, "monotonic_cst"): value for name, value in monotonic_cst.items()
        }
    elif np.shape(monotonic_cst) == (schema.n_columns,):
        requested = dict(enumerate(monotonic_cst))
    else:
        raise ValueError(
            f"monotonic_cst must be a dict by column, or list a direction for each of the {schema.n_columns} "
            f"columns; got {monotonic_cst!r}."
        )
    directions = np.zeros(schema.n_columns, np.int64)
    for index, direction in requested.items():
        if not np.isscalar(direction) or direction not in (-1, 0, 1):
            name = schema.columns[index].name
            raise ValueError(f"monotonic_cst for column {name!r} must be -1, 0 or 1; got {direction!r}.")
        directions[index] = direction
    return directions


def _read_interaction_sets(interaction_cst: object, schema: Schema) -> np.ndarray:
    """Return the mask [interaction set, input column]."""
    if not _is_collection(interaction_cst) or not all(map(_is_collection, interaction_cst)):
        raise ValueError(
            f"interaction_cst must be lists of columns, or 'no_interactions'; got {interaction_cst!r}."
        )
    sets = np.zeros((len(interaction_cst), schema.n_columns), bool)
    for mask, columns in zip(sets, interaction_cst, strict=True):
        mask[[schema.get_column_index(column, "interaction_cst") for column in columns]] = True
    return sets


def _is_collection(value: object) -> TypeGuard[Collection]:
    return isinstance(value, Collection) and not isinstance(value, str | bytes)
