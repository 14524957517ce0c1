"""Derived features: the values that splits compare, defined in terms of the columns of a `FeatureMatrix`.

A derived feature is one of:

- a column, unchanged;
- a categorical column mapped through a lookup table, such as a target encoding;
- an oblique projection: a sum of terms, each of which reads one column.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

# A term is `weight * clip((value - center) * scale, -TERM_CLIP_LIMIT, TERM_CLIP_LIMIT)` in float32, and 0 for
# a missing value. `value` is read from column `source`. If `size` is not 0, that column holds category codes,
# and `value` is looked up in `table[start : start + size]` of the derived feature.
TERM = np.dtype(
    [
        ("center", "<f8"),
        ("scale", "<f8"),
        ("source", "<i4"),
        ("start", "<i4"),
        ("size", "<i4"),
        ("weight", "<f4"),
    ]
)
TERM_CLIP_LIMIT = 4.0
OBLIQUE_SOURCE = -1  # the `source` of an oblique projection
NO_TABLE = np.empty(0)
NO_TERMS = np.empty(0, TERM)


class DerivedFeature(NamedTuple):
    """The definition of one derived feature."""

    source: int  # a column index, or OBLIQUE_SOURCE
    table: np.ndarray = NO_TABLE  # float64: a value per category code, or the tables of all terms
    terms: np.ndarray = NO_TERMS

    @property
    def identity(self) -> tuple[int, bytes, bytes]:
        """A hashable key that is equal for equal definitions."""
        return self.source, self.table.tobytes(), self.terms.tobytes()


@dataclass(frozen=True, eq=False)
class DerivedFeatures:
    """A sequence of `DerivedFeature` as flat arrays.

    The constructor validates every index: the arrays may come from a file, and kernels check no bounds.
    """

    sources: np.ndarray  # int32, shape (n_features,)
    table_starts: np.ndarray  # int64 offsets into `tables`, shape (n_features + 1,)
    tables: np.ndarray  # float64
    term_starts: np.ndarray  # int64 offsets into `terms`, shape (n_features + 1,)
    terms: np.ndarray  # TERM

    def __post_init__(self) -> None:
        check_array_type("sources", self.sources, np.int32)
        check_array_type("table_starts", self.table_starts, np.int64)
        check_array_type("tables", self.tables, np.float64)
        check_array_type("term_starts", self.term_starts, np.int64)
        check_array_type("terms", self.terms, TERM)
        if not len(self.table_starts) == len(self.term_starts) == len(self.sources) + 1:
            raise ValueError(
                f"table_starts and term_starts must have length {len(self.sources) + 1}; "
                f"got {len(self.table_starts)} and {len(self.term_starts)}."
            )
        check_offsets("table_starts", self.table_starts, len(self.tables))
        check_offsets("term_starts", self.term_starts, len(self.terms))
        self._check_indices()

    def _check_indices(self) -> None:
        n_terms = np.diff(self.term_starts)
        if not np.where(n_terms, self.sources == OBLIQUE_SOURCE, self.sources >= 0).all():
            raise ValueError(
                f"The source of a derived feature must be {OBLIQUE_SOURCE} if it has terms, "
                "and a column index otherwise."
            )
        starts = self.terms["start"].astype(np.int64)
        sizes = self.terms["size"]
        table_sizes = np.repeat(np.diff(self.table_starts), n_terms)
        is_valid = (
            (self.terms["source"] >= 0) & (starts >= 0) & (sizes >= 0) & (starts + sizes <= table_sizes)
        )
        if not is_valid.all():
            raise ValueError(f"Term {is_valid.argmin()} has a source, start or size that is out of range.")

    @classmethod
    def from_features(cls, features: Sequence[DerivedFeature]) -> "DerivedFeatures":
        """Flatten a sequence of derived features."""
        tables = [feature.table for feature in features]
        terms = [feature.terms for feature in features]
        return cls(
            np.array([feature.source for feature in features], np.int32),
            np.cumsum([0, *map(len, tables)]),
            np.concatenate([*tables, NO_TABLE]),
            np.cumsum([0, *map(len, terms)]),
            np.concatenate([*filter(len, terms), NO_TERMS], dtype=TERM),
        )

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, index: int) -> DerivedFeature:
        table = self.tables[self.table_starts[index] : self.table_starts[index + 1]]
        terms = self.terms[self.term_starts[index] : self.term_starts[index + 1]]
        return DerivedFeature(int(self.sources[index]), table, terms)

    def __iter__(self) -> Iterator[DerivedFeature]:
        return map(self.__getitem__, range(len(self)))

    @property
    def n_columns(self) -> int:
        """The minimum number of columns in a matrix from which these features are computed."""
        return int(max(self.sources.max(initial=-1), self.terms["source"].max(initial=-1))) + 1


def check_array_type(name: str, array: object, dtype: DTypeLike, ndim: int = 1) -> None:
    """Raise `ValueError` unless `array` is an array with this dtype and number of dimensions."""
    if not isinstance(array, np.ndarray):
        raise ValueError(f"{name} must be an array; got {type(array).__name__}.")
    if array.dtype != dtype or array.ndim != ndim:
        raise ValueError(
            f"{name} must be a {ndim}-D array of {np.dtype(dtype)}; "
            f"got shape {array.shape} and dtype {array.dtype}."
        )


def check_offsets(name: str, offsets: np.ndarray, end: int, min_step: int = 0) -> None:
    """Raise `ValueError` unless `offsets` increases from 0 to `end` in steps of at least `min_step`."""
    has_endpoints = len(offsets) > 0 and offsets[0] == 0 and offsets[-1] == end
    # The range is checked first, so that the differences cannot overflow.
    is_in_range = has_endpoints and offsets.min() >= 0 and offsets.max() <= end
    if not (is_in_range and (np.diff(offsets) >= min_step).all()):
        raise ValueError(
            f"{name} must increase from 0 to {end} in steps of at least {min_step}; got {offsets}."
        )
