"""The encoder of an integer column whose values may be labels, such as store numbers or postal codes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bagboost.data.containers.column_values import ColumnValues
from bagboost.data.containers.object_parsing import Category
from bagboost.data.schema.column_encoders import NumericEncoder, UnseenCategories

MAX_EXACT_INTEGER = 2.0**53


def is_exact_integer(values: np.ndarray) -> np.ndarray:
    """Return the mask of the floats that are integers, and distinct from the neighboring integers."""
    return (np.abs(values) < MAX_EXACT_INTEGER) & (values == np.rint(values))


@dataclass(frozen=True)
class IntegerCodeEncoder(NumericEncoder):
    """Two features: the number, and its category code, which is 0 for a value outside `categories`.

    Such a value causes no warning, because it is still a valid number.

    Attributes
    ----------
    categories : tuple of int
        The values in the order of their codes.
    """

    categories: tuple[Category, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if set(map(type, self.categories)) != {int} or len(self._codes) < len(self.categories):
            raise ValueError("categories must be a non-empty sequence of distinct integers.")

    @property
    def is_identity(self) -> bool:
        return False

    @property
    def sparse_origin(self) -> None:
        return None

    @property
    def feature_category_counts(self) -> tuple[int, ...]:
        return 0, len(self.categories)

    def get_feature_names(self, column_name: str) -> list[str]:
        return [column_name, f"{column_name}.category"]

    def encode(self, values: ColumnValues, label: str, unseen: UnseenCategories) -> list[np.ndarray]:
        (numbers,) = self._number_encoder.encode(values, label, unseen)
        sorted_values, sorted_codes = self._lookup_table
        indices = np.searchsorted(sorted_values[:-1], numbers)
        return [numbers, np.where(sorted_values[indices] == numbers, sorted_codes[indices], 0)]

    def encode_one(self, cell: object, label: str, unseen: UnseenCategories) -> list[float]:
        (number,) = self._number_encoder.encode_one(cell, label, unseen)
        return [number, self._codes.get(number, 0)]

    def find_new_categories(self, values: ColumnValues, label: str) -> list[int]:
        """Return the distinct integers in `values` that have no code."""
        numbers, codes = self.encode(values, label, {})
        new_values = np.unique(numbers[codes == 0]).astype(np.float64)
        return new_values[is_exact_integer(new_values)].astype(np.int64).tolist()

    @cached_property
    def _number_encoder(self) -> NumericEncoder:
        return NumericEncoder(self.kind, self.origin, self.text_format)

    @cached_property
    def _lookup_table(self) -> tuple[np.ndarray, np.ndarray]:
        """The sorted values, and the code of each."""
        values = np.array(self.categories, np.float64)
        order = np.argsort(values)
        return values[order], (order + 1).astype(np.min_scalar_type(len(values)))

    @cached_property
    def _codes(self) -> dict[Category, int]:
        return {category: code for code, category in enumerate(self.categories, 1)}
