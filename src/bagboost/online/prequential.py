"""Prequential (test-then-train) evaluation: every row is predicted before the model learns it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from time import perf_counter
from typing import cast

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from bagboost.data.alignment import check_row_alignment
from bagboost.data.containers.adapters import as_table, count_rows, take_rows
from bagboost.data.targets import encode_classes, encode_known_classes
from bagboost.estimators.base.param_validation import check_parameters, make_integer_range
from bagboost.metrics import LOG_LOSS
from bagboost.typing import ArrayLike, EstimatorLike, TableLike, TargetLike

_Batch = tuple[TableLike, TargetLike]


@dataclass(frozen=True)
class StreamScore:
    """The result of `evaluate_stream`: scores on rows that the model had not learned yet.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The class labels.
    confusion : ndarray of shape (n_classes, n_classes)
        Row counts by true class and predicted class.
    log_loss : float
        Mean log loss; NaN for a model without `predict_proba`.
    history : ndarray of shape (n_tested_batches, 2)
        For each tested batch, the number of rows read up to its end, and its accuracy.
    rows_per_second : float
        Throughput of prediction and training together.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from bagboost.online import HoeffdingTreeClassifier, evaluate_stream
    >>> score = evaluate_stream(HoeffdingTreeClassifier(), *load_breast_cancer(return_X_y=True))
    >>> score.n_rows, score.confusion.shape
    (469, (2, 2))
    """

    classes: np.ndarray
    confusion: np.ndarray
    log_loss: float
    history: np.ndarray
    rows_per_second: float

    @property
    def n_rows(self) -> int:
        """Number of rows tested."""
        return int(self.confusion.sum())

    @property
    def accuracy(self) -> float:
        """Fraction of the tested rows that were predicted correctly."""
        return float(self.confusion.trace() / self.n_rows)

    @property
    def balanced_accuracy(self) -> float:
        """Mean recall of the classes that occur in the tested rows."""
        class_counts = self.confusion.sum(axis=1)
        is_present = class_counts > 0
        return float(np.mean(self.confusion.diagonal()[is_present] / class_counts[is_present]))

    def __str__(self) -> str:
        return (
            f"accuracy {self.accuracy:.4f}, balanced {self.balanced_accuracy:.4f} on {self.n_rows:,} rows; "
            f"the majority class alone gives {self.confusion.sum(axis=1).max() / self.n_rows:.4f}"
        )


def evaluate_stream(
    model: EstimatorLike,
    X: TableLike | Iterable[_Batch],
    y: TargetLike | None = None,
    *,
    batch_size: int = 100,
    classes: ArrayLike | None = None,
) -> StreamScore:
    """Evaluate a classifier prequentially: predict each batch, then train on it.

    Parameters
    ----------
    model : classifier
        Any classifier with `partial_fit`. It is trained in place. An unfitted model is not tested on the
        first batch.
    X : table of shape (n_rows, n_columns), or iterable of (X, y)
        The rows in stream order, or their batches.
    y : array-like of shape (n_rows,), default=None
        Class labels. None if `X` is an iterable of batches.
    batch_size : int, default=100
        Rows per batch, if `X` is a table.
    classes : array-like of shape (n_classes,), default=None
        All labels of the stream. Required if the first batch of an iterable lacks some.

    Returns
    -------
    score : StreamScore
        The confusion matrix, log loss, accuracy history and throughput.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from bagboost.online import OnlineBaggingClassifier, evaluate_stream
    >>> evaluate_stream(OnlineBaggingClassifier(random_state=0), *load_digits(return_X_y=True)).n_rows
    1697
    """
    check_parameters("evaluate_stream", {"batch_size": batch_size}, {"batch_size": make_integer_range(1)})
    if not hasattr(model, "partial_fit"):
        raise ValueError(
            f"{type(model).__name__} has no partial_fit; pass an incremental classifier as model."
        )
    is_fitted = _is_fitted(model)
    if y is None:
        if hasattr(X, "shape"):
            raise ValueError(
                "X is a table, so pass its labels as y; or pass an iterable of (X, y) batches alone."
            )
        batches = _check_batches(cast("Iterable[object]", X))
    else:
        table = cast("TableLike", X)
        check_row_alignment(X=table, y=y)
        if classes is None and not is_fitted:
            classes, _ = encode_classes(y, count_rows(table))
        batches = _split_into_batches(as_table(table), as_table(y), batch_size)

    evaluator = _PrequentialEvaluator(model)
    for batch_X, batch_y in batches:
        if is_fitted:
            evaluator.test_then_train(batch_X, batch_y)
        else:
            evaluator.train_first_batch(batch_X, batch_y, classes)
            is_fitted = True
    return evaluator.build_score()


class _PrequentialEvaluator:
    """Trains a model, and accumulates its scores and its run time."""

    def __init__(self, model: EstimatorLike) -> None:
        self.model = model
        self.n_rows = 0
        self.seconds = 0.0
        self.total_log_loss = 0.0
        self.flat_confusion = np.zeros(1, np.int64)  # broadcasts until the number of classes is known
        self.history: list[tuple[int, float]] = []

    def train_first_batch(self, X: TableLike, y: TargetLike, classes: ArrayLike | None) -> None:
        n_rows = count_rows(X)
        start_time = perf_counter()
        if classes is None:
            classes, _ = encode_classes(y, n_rows)
        self.model.partial_fit(X, y, classes=classes)
        self.seconds += perf_counter() - start_time
        self.n_rows += n_rows

    def test_then_train(self, X: TableLike, y: TargetLike) -> None:
        n_rows = count_rows(X)
        start_time = perf_counter()
        has_probabilities = hasattr(self.model, "predict_proba")
        predictions = self.model.predict_proba(X) if has_probabilities else self.model.predict(X)
        self.model.partial_fit(X, y)
        self.seconds += perf_counter() - start_time
        self.n_rows += n_rows

        classes = np.asarray(self.model.classes_)
        y_true = encode_known_classes(y, classes, n_rows, "y")
        if has_probabilities:
            y_pred = predictions.argmax(axis=1)
            self.total_log_loss += n_rows * LOG_LOSS.compute_loss(y_true, predictions)
        else:
            y_pred = encode_known_classes(predictions, classes, n_rows)
            self.total_log_loss = np.nan
        counts = np.bincount(y_true * len(classes) + y_pred, minlength=len(classes) ** 2)
        self.flat_confusion = self.flat_confusion + counts
        self.history.append((self.n_rows, np.mean(y_true == y_pred)))

    def build_score(self) -> StreamScore:
        if not self.history:
            raise ValueError(
                f"The stream of {self.n_rows} rows left no batch to test; use a smaller batch_size."
            )
        classes = np.asarray(self.model.classes_)
        return StreamScore(
            classes=classes,
            confusion=self.flat_confusion.reshape(len(classes), -1),
            log_loss=self.total_log_loss / self.flat_confusion.sum(),
            history=np.array(self.history),
            rows_per_second=self.n_rows / self.seconds,
        )


def _is_fitted(model: EstimatorLike) -> bool:
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def _check_batches(batches: Iterable[object]) -> Iterator[_Batch]:
    """Yield the (X, y) pairs that have rows."""
    for batch in batches:
        if not isinstance(batch, tuple | list) or len(batch) != 2 or np.isscalar(batch[0]):
            raise ValueError("Without y, X must be an iterable of (X, y) batches; for a table, pass y too.")
        X, y = batch
        if count_rows(X):
            yield X, y


def _split_into_batches(X: TableLike, y: TargetLike, batch_size: int) -> Iterator[_Batch]:
    if count_rows(X) != count_rows(y):
        raise ValueError(f"X has {count_rows(X)} rows but y has {count_rows(y)}; give each row one label.")
    for start in range(0, count_rows(X), batch_size):
        rows = slice(start, start + batch_size)
        yield take_rows(X, rows), take_rows(y, rows)
