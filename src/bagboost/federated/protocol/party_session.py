"""A party's state during one fit: its row indices and the results of partition operations."""

import secrets
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from bagboost.data.schema.schema import Schema
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.exceptions import FederationError
from bagboost.federated.protocol.allowlist import get_allowed_operation
from bagboost.federated.protocol.argument_checks import CheckedOperations
from bagboost.federated.protocol.checked_shard import is_within, require
from bagboost.federated.protocol.messages import ROW_INDICES_ID, TARGETS_ID, WEIGHTS_ID, ValueHandle

# An operation's name, its arguments, and the ID under which to store its result; None to send the result.
OperationCall: TypeAlias = tuple[str, Sequence[object], int | None]

# Indices into the join totals, which start with one entry per party.
TOTAL_ROWS_INDEX = -2
WEIGHTED_PARTIES_INDEX = -1

_PAD_BITS = 62  # a row count can be added without overflowing int64


class PartyRows(NamedTuple):
    """A party's validated rows of positive weight."""

    schema: Schema
    matrix: FeatureMatrix
    y: np.ndarray  # class labels or numeric targets
    weights: np.ndarray | None


class PartySession:
    """One fit at one party, from the "join" request on."""

    def __init__(self, rows: PartyRows, party_index: int, n_parties: int) -> None:
        self._rows = rows
        self._party_index = party_index
        self._n_parties = n_parties
        self._pad = secrets.randbits(_PAD_BITS)
        self._checks: CheckedOperations | None = None
        self._values: dict[int, object] = {}

    def get_join_terms(self) -> np.ndarray:
        """Return this party's terms of the join totals.

        The totals are the number of rows before each party, the number of all rows, and the number of parties
        with weights. Each party adds a random pad to its own entry, so that only it can read its row offset.
        """
        terms = np.zeros(self._n_parties + 2, np.int64)
        terms[self._party_index] = self._pad
        terms[self._party_index + 1 : self._n_parties] = self._rows.matrix.n_rows
        terms[TOTAL_ROWS_INDEX] = self._rows.matrix.n_rows
        terms[WEIGHTED_PARTIES_INDEX] = self._rows.weights is not None
        return terms

    def run_calls(
        self,
        calls: Sequence[OperationCall],
        released_ids: Sequence[int],
        join_totals: np.ndarray | None = None,
    ) -> object:
        """Run the calls in order, and return the result of the last one unless it is stored.

        The first request must pass `join_totals`.
        """
        if self._checks is None:
            self._checks = self._initialize_values(join_totals)
        result = None
        for name, arguments, result_id in calls:
            is_stored = result_id is not None
            operation = get_allowed_operation(name, is_stored, self._checks)
            result = operation(*map(self._resolve_argument, arguments))
            if result_id is not None:
                self._values[result_id] = result
                result = None  # a stored result describes single rows, and must never be sent
        for value_id in released_ids:
            self._values.pop(value_id, None)
        return result

    def _initialize_values(self, join_totals: np.ndarray | None) -> CheckedOperations:
        """Store the initial values, and return the checks, which depend on the total row count."""
        schema, matrix, y, weights = self._rows
        if join_totals is None:
            raise FederationError("the first request for a sum has no join_totals")
        row_offset = int(join_totals[self._party_index]) - self._pad
        n_total_rows = int(join_totals[TOTAL_ROWS_INDEX])
        require(
            is_within(row_offset, 0, n_total_rows - matrix.n_rows),
            "join_totals gives a row offset that is out of range",
        )
        self._values = {
            ROW_INDICES_ID: range(row_offset, row_offset + matrix.n_rows),
            TARGETS_ID: y,
            WEIGHTS_ID: np.ones(matrix.n_rows) if weights is None else weights,
        }
        return CheckedOperations(schema, matrix, n_total_rows)

    def _resolve_argument(self, argument: object) -> object:
        return self._values[argument.value_id] if isinstance(argument, ValueHandle) else argument
