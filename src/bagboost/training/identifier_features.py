"""The categorical features that look like identifiers of entities, such as customers or patients."""

from typing import NamedTuple

import numpy as np

from bagboost.data.dataset import Dataset
from bagboost.data.schema.schema import Schema

# An identifier has many values with few rows each, unlike a store or a country.
_MIN_CATEGORIES = 50
MAX_ROWS_PER_IDENTIFIER = 30
_MAX_FEATURES = 2


class IdentifierFeature(NamedTuple):
    column: str
    feature: int


def list_identifier_features(schema: Schema, dataset: Dataset) -> tuple[IdentifierFeature, ...]:
    """Return those with the most categories; none if the caller has said how to split `dataset`."""
    if dataset.time is not None or (dataset.groups is not None and not dataset.has_inferred_groups):
        return ()
    counts = schema.category_counts
    features = np.flatnonzero(counts >= max(_MIN_CATEGORIES, dataset.n_rows / MAX_ROWS_PER_IDENTIFIER))
    features = features[np.argsort(-counts[features], kind="stable")][:_MAX_FEATURES]
    return tuple(
        IdentifierFeature(str(schema.columns[schema.source_columns[feature]].name), feature)
        for feature in features.tolist()
    )
