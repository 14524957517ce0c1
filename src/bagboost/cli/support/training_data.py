"""Reading a training table and splitting it by column role."""

import warnings
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from bagboost.cli.arguments import TaskName
from bagboost.cli.support.column_roles import ColumnRoles
from bagboost.cli.support.column_validation import check_no_missing_values, convert_target, read_fit_arguments
from bagboost.data.parsing.locale_inference import FileDialect
from bagboost.exceptions import TextColumnWarning
from bagboost.io.formats.raw_table import normalize_spelling
from bagboost.io.options import ReadOptions
from bagboost.io.out_of_core import Spool, read_spooled_table
from bagboost.io.read_table import ParsedTable, read_parsed_table


@dataclass(frozen=True)
class TrainingData:
    """The validated columns of a training table."""

    X: pl.DataFrame
    y: pl.Series
    task: TaskName
    fit_arguments: dict[str, pl.Series]  # the per-row keyword arguments of `fit`
    roles: ColumnRoles  # spelled as in the file
    dialect: FileDialect
    protected_columns: dict[str, pl.Series]
    id_columns: dict[str, pl.Series] = field(default_factory=dict)  # empty unless the table is in memory

    @property
    def weights(self) -> np.ndarray:
        """The sample weights; ones without --weight."""
        column = self.fit_arguments.get("sample_weight")
        return np.ones(len(self.y)) if column is None else column.cast(pl.Float64).to_numpy()

    @property
    def categorical_features(self) -> list[str]:
        """The --categorical columns that are features."""
        return [name for name in self.roles.categorical if name in self.X.columns]

    @property
    def text_features(self) -> list[str]:
        """The --text columns that are features."""
        return [name for name in self.roles.text if name in self.X.columns]


def read_training_data(
    source: str, options: ReadOptions, roles: ColumnRoles, task: TaskName | None, spool: Spool | None = None
) -> TrainingData:
    """Read the table at `source`. With a `spool`, store the features in it and drop rows of weight 0."""
    table = _read_table(source, options, roles, task, spool)
    if not table.has_stored_text:  # the reader has already reported text columns, with the file's row numbers
        warnings.filterwarnings("ignore", category=TextColumnWarning)
    frame = table.frame
    roles = roles.resolve_names(frame.columns)
    feature_names = roles.select_features(frame.columns, source)
    if frame.height < 2:
        raise ValueError(f"{source} has {frame.height} row(s) of data; fitting requires at least 2.")
    check_no_missing_values(frame[roles.target], table.row_numbers, "target")
    task, y = convert_target(frame[roles.target], table.row_numbers, task)
    data = TrainingData(
        X=pl.DataFrame([frame[name] for name in feature_names]),
        y=y,
        task=task,
        fit_arguments=read_fit_arguments(frame, table.row_numbers, roles.fit_argument_columns),
        roles=roles,
        dialect=table.conventions,
        protected_columns={name: frame[name] for name in roles.protected},
        id_columns={} if spool else {name: frame[name] for name in roles.ids},
    )
    if spool and roles.weight:
        has_weight = frame[roles.weight].cast(pl.Boolean)
        if not has_weight.all():  # the estimator would drop these rows by copying the others into memory
            return _filter_spooled_rows(data, has_weight, spool)
    return data


def _read_table(
    source: str, options: ReadOptions, roles: ColumnRoles, task: TaskName | None, spool: Spool | None
) -> ParsedTable:
    """Read the table. The --id, --drop and --text columns stay unparsed, unless they have another role."""
    role_columns = [name for name in (roles.target, roles.weight, roles.time, roles.groups) if name]
    role_columns += roles.protected
    parsed_columns = {normalize_spelling(name) for name in (*role_columns, *options.skip_empty) if name}
    text_columns = [
        name
        for name in (*roles.ids, *roles.drop, *roles.text)
        if normalize_spelling(name) not in parsed_columns
    ]
    categorical_columns = list(roles.categorical)
    if roles.groups:
        categorical_columns.append(roles.groups)
    if task == "classification":
        categorical_columns.append(roles.target)
    options = replace(options, text=text_columns, categorical=categorical_columns)
    if spool:
        return read_spooled_table(source, options, spool, role_columns)
    return read_parsed_table(source, options, role_columns)


def _filter_spooled_rows(data: TrainingData, mask: pl.Series, spool: Spool) -> TrainingData:
    """Return the rows in `mask`, holding only one feature column in memory at a time."""
    return replace(
        data,
        X=pl.DataFrame([spool.store_column(column.filter(mask)) for column in data.X]),
        y=data.y.filter(mask),
        fit_arguments={name: column.filter(mask) for name, column in data.fit_arguments.items()},
        protected_columns={name: column.filter(mask) for name, column in data.protected_columns.items()},
    )
