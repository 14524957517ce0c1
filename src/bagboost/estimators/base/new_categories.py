"""Giving codes to the categories that first occur in a warm start, without changing the earlier trees."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from bagboost.data.containers.object_parsing import Category
from bagboost.data.dataset import Dataset
from bagboost.data.partitioned import PartitionedData
from bagboost.data.schema.schema import Schema, find_partition_categories
from bagboost.engine.matrix.derived_features import OBLIQUE_SOURCE, DerivedFeature, DerivedFeatures
from bagboost.models.booster import Booster
from bagboost.models.forest import ForestModel
from bagboost.models.series_model import SeriesTerm

TreeModel = TypeVar("TreeModel", Booster, ForestModel)


def add_new_categories(
    schema: Schema, model: TreeModel, dataset: Dataset, estimator_name: str
) -> tuple[Schema, TreeModel]:
    """Return `schema` with the new categories of `dataset`, and a `model` that reads those as missing."""
    # Federated parties disclose no categories.
    if dataset.collective.is_private or not schema.category_counts.any():
        return schema, model
    table = PartitionedData.from_argument(dataset.X, dataset.n_rows)
    new_categories: dict[int, list[Category]] = {}
    for result in dataset.collective.gather(find_partition_categories, schema, table.handle, estimator_name):
        for column_index, categories in result.items():
            new_categories.setdefault(column_index, []).extend(categories)
    if not new_categories:
        return schema, model
    extended_schema = schema.append_categories(new_categories)
    features = [
        _map_new_codes_to_missing(feature, schema.category_counts, extended_schema.category_counts)
        for feature in model.trees.derived_features
    ]
    trees = replace(model.trees, derived_features=DerivedFeatures.from_features(features))
    changes: dict[str, Any] = {"trees": trees}
    if isinstance(model, Booster) and model.series is not None:
        terms = tuple(_add_new_series(term, extended_schema.category_counts) for term in model.series.terms)
        changes["series"] = replace(model.series, terms=terms)
    return extended_schema, replace(model, **changes)


def _add_new_series(term: SeriesTerm, category_counts: np.ndarray) -> SeriesTerm:
    """Return `term` with the row of code 0 for each new code."""
    if term.id_feature is None:
        return term
    n_new_codes = category_counts[term.id_feature] + 1 - len(term.table)
    table = np.concatenate([term.table, np.repeat(term.table[:1], n_new_codes, axis=0)])
    return replace(term, table=table, series_frequencies=np.pad(term.series_frequencies, (0, n_new_codes)))


def _map_new_codes_to_missing(
    feature: DerivedFeature, old_category_counts: np.ndarray, new_category_counts: np.ndarray
) -> DerivedFeature:
    """Return `feature` with lookup tables in which each new code has the value of code 0."""

    def extend_table(table: np.ndarray, source: int) -> np.ndarray:
        n_old_codes = old_category_counts[source] + 1
        n_codes = new_category_counts[source] + 1
        if n_codes == n_old_codes:
            return table
        table = table[:n_old_codes] if len(table) else np.arange(n_old_codes, dtype=np.float64)
        return np.pad(table, (0, n_codes - len(table)), constant_values=table[0])

    if feature.source != OBLIQUE_SOURCE:
        return feature._replace(table=extend_table(feature.table, feature.source))
    terms = feature.terms.copy()
    tables = [
        extend_table(feature.table[start : start + size], source)
        for source, start, size in terms[["source", "start", "size"]].tolist()
    ]
    terms["size"] = list(map(len, tables))
    terms["start"] = np.cumsum(terms["size"]) - terms["size"]
    return DerivedFeature(OBLIQUE_SOURCE, np.concatenate(tables), terms)
