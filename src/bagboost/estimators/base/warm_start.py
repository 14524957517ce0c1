"""Warnings for a warm start that does less than a new fit would."""

import warnings
from collections.abc import Hashable

from bagboost.data.containers.adapters import count_rows
from bagboost.data.containers.column_names import format_examples
from bagboost.data.containers.table_view import get_common_table_info
from bagboost.data.partitioned import PartitionedData
from bagboost.data.schema.column_filter import RETAINED
from bagboost.data.schema.schema import Schema
from bagboost.exceptions import WarmStartWarning, find_stack_level


def warn_unusable_columns(schema: Schema, X: object) -> None:
    """Warn about the informative columns of `X` that `schema`, from the first fit, does not encode."""
    unusable_names = _find_unusable_columns(schema, X)
    if unusable_names:
        reason = schema.set_aside.get(unusable_names[0], "absent")
        message = (
            f"warm_start cannot use the column(s) {format_examples(unusable_names)}, because it keeps the "
            f"features of the first fit, where {unusable_names[0]!r} was {reason}. Set warm_start=False to "
            "use them."
        )
        warnings.warn(message, WarmStartWarning, stacklevel=find_stack_level())


def _find_unusable_columns(schema: Schema, X: object) -> list[Hashable]:
    table = X if isinstance(X, PartitionedData) else PartitionedData.from_argument(X, count_rows(X))
    new_schema = table.shared_schema
    if new_schema is None:
        if not schema.set_aside:
            n_columns = get_common_table_info(table.collective, table.handle).n_columns
            if n_columns == schema.n_columns:
                return []
        new_schema = Schema.infer(X)[0]
    is_matched_by_name = schema.column_names is not None and new_schema.column_names is not None
    columns = new_schema.columns if is_matched_by_name else schema.columns
    # As in `Schema.encode`, the header "3" matches the name 3.
    encoded_names = {str(column.name) for column in schema.columns if column.set_aside is None}
    # A column adds nothing if it equals an encoded column.
    redundant_indices = {
        index if status == RETAINED else status
        for index, status in enumerate(new_schema.column_status)
        if str(columns[index].name) in encoded_names
    }
    return [
        columns[index].name
        for index, status in enumerate(new_schema.column_status)
        if status == RETAINED and index not in redundant_indices
    ]


def warn_no_new_trees(reason: str) -> None:
    """Warn that the model is unchanged. `reason` gives the cause and its remedy."""
    message = f"warm_start added no tree, so the model is unchanged: {reason}, or set warm_start=False."
    warnings.warn(message, WarmStartWarning, stacklevel=find_stack_level())
