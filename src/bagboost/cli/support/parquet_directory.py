"""A directory of Parquet files as training data. Only the workers of a Dask cluster read its rows."""

from typing import TYPE_CHECKING

import polars as pl

from bagboost.cli.arguments import TaskName
from bagboost.cli.support.column_roles import ColumnRoles
from bagboost.cli.support.column_validation import MAX_CLASSES, convert_target
from bagboost.cli.support.training_data import TrainingData
from bagboost.data.parsing.locale_inference import FileDialect
from bagboost.io.options import ReadOptions
from bagboost.optional_dependencies import require_extra

with require_extra("dask", "--scheduler"):
    from bagboost.dask.fitting import open_client
    from bagboost.dask.partitions import to_collection

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd


def open_parquet_directory(
    source: str, options: ReadOptions, roles: ColumnRoles, task: TaskName | None, scheduler: str | None
) -> tuple[TrainingData, "dd.DataFrame"]:
    """Return a placeholder that describes the table, and the Dask frame to fit on.

    The placeholder has the feature names without rows, a sample of distinct targets, and constant
    `fit_arguments`.
    """
    if options != ReadOptions(empty_rows="skip"):
        raise ValueError("The file reading flags do not apply to a directory that is read with --scheduler.")
    frame = to_collection(source)
    roles = roles.resolve_names(list(frame.columns))
    feature_names = roles.select_features(list(frame.columns), source)
    with open_client(scheduler) as client:
        partition_values = client.compute(
            frame[roles.target].map_partitions(_sample_distinct_values)
        ).result()
    distinct_values = partition_values.drop_duplicates()
    # Each value is repeated, because integers are inferred to be classes only if they recur.
    sample = pl.concat([pl.Series(roles.target, distinct_values)] * 2)
    unknown_row_numbers = pl.Series(["?"] * len(sample))
    task, y = convert_target(sample, unknown_row_numbers, task)
    if task == "classification" and y.dtype != sample.dtype:
        labels = dict(zip(distinct_values, y, strict=False))
        frame[roles.target] = frame[roles.target].map(labels, meta=(roles.target, y.to_pandas().dtype))
    if roles.time and roles.time not in feature_names:
        raise ValueError(f"With --scheduler, the --time column {roles.time!r} must remain a feature.")

    argument_columns = roles.fit_argument_columns
    placeholder = TrainingData(
        X=pl.DataFrame(schema=feature_names),
        y=y,
        task=task,
        fit_arguments={
            argument: pl.Series(name, [1] * len(y)) for argument, name in argument_columns.items()
        },
        roles=roles,
        dialect=FileDialect(),
        protected_columns={},
    )
    used_columns = dict.fromkeys([*feature_names, roles.target, *argument_columns.values()])
    return placeholder, frame[list(used_columns)]


def _sample_distinct_values(column: "pd.Series") -> "pd.Series":
    """Return enough distinct values to detect that the class limit is exceeded."""
    return column.dropna().drop_duplicates().head(MAX_CLASSES + 1)
