"""The errors that bagboost raises and the warnings that it issues."""

import inspect
import os
from pathlib import Path

# A string, because `predict_one` may warn for every row, and a `Path` per frame is slow.
_PACKAGE_PREFIX = f"{Path(__file__).parent}{os.sep}"


def find_stack_level() -> int:
    """Return the `stacklevel` that attributes a warning to the caller of the outermost bagboost frame."""
    frame = inspect.currentframe()
    stack_level = 0
    depth = 0
    while frame is not None:
        depth += 1
        if frame.f_code.co_filename.startswith(_PACKAGE_PREFIX):
            stack_level = depth
        frame = frame.f_back
    return stack_level


class TableError(ValueError):
    """A file or column is malformed or ambiguous, and cannot be read as a table."""


class CellError(TableError):
    """A cell cannot be parsed.

    Attributes
    ----------
    finding : str
        The message without its remedy, which names flags that apply only to files.
    cell : str
        The text of the cell.
    row : int
        Index of the cell's row, counted from 0.
    """

    def __init__(self, finding: str, remedy: str = "", cell: str = "", row: int = 0) -> None:
        super().__init__(f"{finding}. {remedy}" if remedy else finding)
        self.finding = finding
        self.cell = cell
        self.row = row


class RowError(ValueError):
    """One row of an argument is invalid. The message is `prefix`, then "row 12", then `suffix`.

    Attributes
    ----------
    row : int
        Index of the row, counted from 0.
    """

    def __init__(self, prefix: str, row: int, suffix: str) -> None:
        super().__init__(f"{prefix}row {row}{suffix}")
        self.row = int(row)
        self._prefix = prefix
        self._suffix = suffix

    def __reduce__(self) -> tuple:
        return type(self), (self._prefix, self.row, self._suffix), vars(self)

    def with_row_offset(self, offset: int) -> "RowError":
        """Return the error of a partition that starts at row `offset`, with the index in the full table."""
        error = RowError(self._prefix, self.row + offset, self._suffix)
        for note in getattr(self, "__notes__", ()):
            error.add_note(note)
        return error


class DeadlineExceeded(BaseException):
    """The time limit of a fit has passed. Not an `Exception`, so no handler treats it as a failed fit."""


class NothingToBoostError(ValueError):
    """The first base estimator is no better than the baseline, so boosting cannot start."""


class UnsupportedModelError(ValueError):
    """A component of the model, named in the message, cannot be explained, exported or imported."""


class FederationError(RuntimeError):
    """A federated fit failed: a party is unreachable or rejected a request, or a message is invalid."""


class ModelFileError(ValueError):
    """A file cannot be loaded as a model."""


class AmbiguityError(CellError):
    """A column can be parsed in two ways, such as day-first and month-first dates."""

    def to_row_error(self, remedy: str) -> RowError:
        """Return the finding followed by `remedy`, as an error whose row index a partition can offset."""
        prefix, _, suffix = self.finding.rpartition(f"row {self.row}")
        return RowError(prefix, self.row, f"{suffix}. {remedy}")


class TableWarning(UserWarning):
    """A table was read under an assumption, such as an encoding or a dropped total row."""


class EstimatedReasonsWarning(UserWarning):
    """The Shapley values are estimated by sampling, because the model is not a sum of trees."""


class IncompletePortfolioWarning(UserWarning):
    """A base estimator failed, the fit was interrupted, or `time_limit` required subsampling the rows."""


class NoSignalWarning(UserWarning):
    """No base estimator beat the baseline on its validation rows, so the model predicts a constant."""


class TimeDriftWarning(UserWarning):
    """The target drifts with a date column, and `fit` got no `time`, so held-out scores are optimistic."""


class GroupLeakageWarning(UserWarning):
    """An identifier repeats, and `fit` got no `groups`, so held-out scores are optimistic for new values."""


class NoBoostingWarning(UserWarning):
    """No boosting chain of a CBB ensemble had misclassified rows to reweight."""


class WarmStartWarning(UserWarning):
    """A warm start ignored a column or added no tree."""


class TextColumnWarning(TableWarning):
    """`fit` found a column of text that is not clearly of one type."""


class UnseenCategoryWarning(UserWarning):
    """Categories that did not occur in training were treated as missing."""


class EmptyColumnWarning(UserWarning):
    """A column that had no missing value in training has only missing values."""


class WildTargetWarning(UserWarning):
    """A target appears to be corrupt, and its row was isolated from the others."""
