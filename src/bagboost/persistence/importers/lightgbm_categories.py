"""Recovery of the categorical columns of a LightGBM model.

An item of the model's `feature_infos` is "[min:max]" for a numeric column, "code:code:..." for a categorical
one, or "none" for an unused one.
"""

import json
import re
import warnings

import numpy as np

from bagboost.data.containers.object_parsing import parse_number
from bagboost.exceptions import UnsupportedModelError, find_stack_level
from bagboost.persistence.importers.parsed_model import get_declared_categories
from bagboost.typing import TableLike

_UNKNOWN_COLUMNS_MESSAGE = (
    "does not record which columns had the category dtype; pass some rows of the training frame as X"
)


def parse_category_codes(feature_infos: list[str]) -> dict[int, list[int]]:
    """Return the sorted non-negative codes of each column that LightGBM splits as a category."""
    return {
        column: sorted(int(code) for code in feature_info.split(":") if code[0] != "-")
        for column, feature_info in enumerate(feature_infos)
        if feature_info != "none" and feature_info[0] != "["
    }


def parse_frame_categories(
    feature_infos: list[str], category_codes: dict[int, list[int]], footer: str, X: TableLike | None
) -> dict[int, list[object]]:
    """Return the categories of each column that had pandas' category dtype.

    The model stores these lists without their columns. Unless `X` has the dtypes, the columns are assumed to
    be those in `categorical_feature`, which is correct if that parameter was "auto".
    """
    category_lists = json.loads(footer.rpartition("\npandas_categorical:")[2])
    if not category_lists:
        return {}
    declared_columns = list(get_declared_categories(X))
    columns = declared_columns or _parse_categorical_feature(footer) or sorted(category_codes)
    if len(columns) != len(category_lists):
        raise UnsupportedModelError(f"it {_UNKNOWN_COLUMNS_MESSAGE}")
    frame_categories = dict(zip(columns, category_lists, strict=True))
    other_max_codes = {
        _parse_max_code(feature_info)
        for column, feature_info in enumerate(feature_infos)
        if column not in frame_categories
    }
    for column, categories in frame_categories.items():
        max_code = max(category_codes.get(column, []), default=-1)
        if max_code >= max(1, len(categories)):
            raise UnsupportedModelError(f"it {_UNKNOWN_COLUMNS_MESSAGE}")
        if declared_columns or not _is_column_ambiguous(categories, max_code, other_max_codes):
            continue
        # In the wrong column, numeric categories would be misread silently, whereas text raises in predict.
        if all(parse_number(category) is not None for category in categories):
            raise UnsupportedModelError(f"it {_UNKNOWN_COLUMNS_MESSAGE}")
        warnings.warn(
            f"The categories {categories[:3]} are assigned to column {column}, which is correct unless fit "
            f"received categorical_feature. LightGBM {_UNKNOWN_COLUMNS_MESSAGE}.",
            stacklevel=find_stack_level(),
        )
    return frame_categories


def _parse_categorical_feature(footer: str) -> list[int]:
    """Return the sorted column indices in the stored parameter `categorical_feature`."""
    match = re.search(r"^\[categorical_feature: ([\d,]+)\]", footer, re.MULTILINE)
    return sorted(map(int, match[1].split(","))) if match else []


def _parse_max_code(feature_info: str) -> float:
    """Return a numeric column's maximum if its values could be codes, -1 if it is unused, else infinity."""
    if feature_info == "none":
        return -1
    code_range = re.fullmatch(r"\[\d+:(\d+)\]", feature_info)
    return int(code_range[1]) if code_range else np.inf


def _is_column_ambiguous(categories: list[object], max_code: int, other_max_codes: set[float]) -> bool:
    """Return whether another column's range fits the codes of `categories` as well as `max_code` does."""
    if categories == list(range(len(categories))):  # they equal their codes, so the column is irrelevant
        return False
    last_code = len(categories) - 1
    if max_code == last_code:
        return last_code in other_max_codes
    return min(other_max_codes, default=np.inf) <= last_code
