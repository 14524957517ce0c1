"""The library-independent description of a model that a parser returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl

from bagboost.engine.model.tree_ensemble import TreeEnsemble
from bagboost.typing import ArrayLike, TableLike

# An estimator or a booster of a library that is not a dependency, and whose private attributes are read.
ExternalModel: TypeAlias = Any

LinkName: TypeAlias = Literal["identity", "exp", "sorted", "logistic", "softmax"]
CLASSIFICATION_LINKS = ("logistic", "softmax")

CategoriesByColumn: TypeAlias = Mapping[int, Sequence[object]]


@dataclass(frozen=True)
class InputColumns:
    """The columns on which the original was fitted. Columns are identified by their indices."""

    count: int
    names: list[str] | None
    categories: CategoriesByColumn = field(default_factory=dict)  # of the categorical columns only
    ordered: Sequence[int] = ()  # categorical columns that are split on the rank of the category
    truncated: Sequence[int] = ()  # columns of category codes in which the original reads 2.9 as 2


@dataclass(frozen=True)
class PredictionInterface:
    """How the verification calls the original, and which inputs the original accepts."""

    predict_booster: Callable[[TableLike], ArrayLike] | None = None  # None for a scikit-learn interface
    score_dtype: type[np.floating] = np.float64  # in which the original sums leaf values
    category_dtype_columns: Sequence[int] = ()  # these must have pandas' category dtype
    requires_polars: bool = False  # with Enum in place of that dtype
    accepts_missing: bool = True
    accepts_unseen_categories: bool = True
    accepts_object_dtype: bool = False  # for categorical columns


@dataclass(frozen=True)
class ParsedModel:
    """A model that predicts `link(init_score + the sum of the trees)`."""

    columns: InputColumns
    trees: TreeEnsemble
    init_score: np.ndarray  # [output]
    link: LinkName
    is_classifier: bool
    interface: PredictionInterface
    accepts_sparse: bool = True  # whether the original, like bagboost, reads an absent entry as 0


def get_declared_categories(X: TableLike | None) -> dict[int, list[object]]:
    """Return the categories of a frame's pandas `category` and Polars `Enum` columns, by column index."""
    return {
        column: dtype.categories.to_list()
        for column, dtype in enumerate(getattr(X, "dtypes", ()))
        if hasattr(dtype, "ordered") or isinstance(dtype, pl.Enum)
    }
