"""The base class of the online classifiers, which validates and encodes each batch."""

from typing import NamedTuple, Self

import numpy as np
from sklearn.utils import Tags

from bagboost.data.alignment import check_row_alignment
from bagboost.data.containers.adapters import as_table, count_rows, take_rows
from bagboost.data.sample_weights import check_weights
from bagboost.data.targets import encode_classes, encode_known_classes
from bagboost.estimators.base.estimator import BaseEnsemble
from bagboost.estimators.base.param_validation import check_parameters
from bagboost.estimators.base.snapshots import create_snapshot
from bagboost.online.stream.batch import EncodedBatch
from bagboost.online.stream.incremental_schema import IncrementalSchema
from bagboost.typing import ArrayLike, CategoricalFeatures, Label, Row, TableLike, TargetLike

_LEARNING_BATCH_SIZE = 4096
_MAX_SAMPLE_WEIGHT = 1e9


class StreamSummary(NamedTuple):
    """The columns and the classes of a stream, and the counts of the rows that have been learned."""

    schema: IncrementalSchema
    classes: np.ndarray
    class_counts: np.ndarray
    n_rows: int


class _WeightedBatch(NamedTuple):
    batch: EncodedBatch
    weights: np.ndarray


class BaseOnlineClassifier(BaseEnsemble):
    """Base class of the classifiers that learn from a stream.

    They have no immutable `model_`. A subclass lists `ClassificationMixin` first, creates its learning state
    in `_initialize_state`, updates it in place in `_learn_batch`, and reads it in `_predict_batch`.
    """

    categorical_features: CategoricalFeatures

    classes_: np.ndarray
    class_count_: np.ndarray
    n_samples_seen_: int
    incremental_schema_: IncrementalSchema
    # Of the rows that came with a `sample_weight`. The defaults are for model files that lack them.
    total_weight_: float = 0.0
    n_rows_with_weights_: int = 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags

    def fit(self, X: TableLike, y: TargetLike, sample_weight: ArrayLike | None = None) -> Self:  # type: ignore[override]
        """Discard any earlier state, then learn each row once, in order.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Training rows. Sparse matrices are not supported.
        y : array-like of shape (n_rows,)
            Class labels.
        sample_weight : array-like of shape (n_rows,), default=None
            Row weights, as in `partial_fit`.

        Returns
        -------
        self : estimator
            The fitted estimator.
        """
        with self._atomic_update() as draft:
            draft._reset_fitted_state()
            draft._learn_rows(draft._read_batch(X, y, None, sample_weight, is_first_batch=True))
        return self

    def partial_fit(
        self,
        X: TableLike,
        y: TargetLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn the next rows of the stream.

        The model does not depend on how the stream is divided into batches. A rejected batch changes nothing;
        an interrupted one leaves a usable model that has learned part of it.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            The next rows. Sparse matrices are not supported.
        y : array-like of shape (n_rows,)
            Class labels.
        classes : array-like of shape (n_classes,), default=None
            All labels of the stream. Required on the first call, unless its `y` contains them all.
        sample_weight : array-like of shape (n_rows,), default=None
            Multiplies how often each row is learned. Rows of weight 0 are dropped. While the mean weight so
            far is below 1, weights are divided by it.

        Returns
        -------
        self : estimator
            The updated estimator.
        """
        is_first_batch = "incremental_schema_" not in self.__dict__
        with self._atomic_update() as draft:
            rows = draft._read_batch(X, y, classes, sample_weight, is_first_batch)
            if is_first_batch:
                if classes is None and len(draft.classes_) < 2:
                    raise ValueError("The first batch has one class; list all in partial_fit(classes=...).")
                draft._learn_rows(rows)
        # Learners grow in place, so the new schema is published first: they could not read the old one again.
        if not is_first_batch:
            self._learn_rows(rows)
        return self

    def learn_one(self, row: Row, label: Label, classes: ArrayLike | None = None) -> Self:
        """Learn one row.

        Parameters
        ----------
        row : mapping or sequence
            Values by column name, or in the order of the columns.
        label : hashable
            The row's class label.
        classes : array-like of shape (n_classes,), default=None
            All labels of the stream. Required on the first call.

        Returns
        -------
        self : estimator
            The updated estimator.
        """
        return self.partial_fit(_to_one_row_table(row), [label], classes)

    def _initialize_state(self) -> None:
        """Assign the learning state of an untrained model. The schema and the classes are known."""
        raise NotImplementedError

    def _learn_batch(self, batch: EncodedBatch, weights: np.ndarray) -> None:
        """Learn rows that follow the first `n_samples_seen_` rows of the stream."""
        raise NotImplementedError

    def _predict_batch(self, batch: EncodedBatch) -> np.ndarray:
        """Return probabilities as [row, class]."""
        raise NotImplementedError

    def _get_stream_summary(self) -> StreamSummary:
        return StreamSummary(self.incremental_schema_, self.classes_, self.class_count_, self.n_samples_seen_)

    def _read_batch(
        self,
        X: TableLike,
        y: TargetLike,
        classes: ArrayLike | None,
        sample_weight: ArrayLike | None,
        is_first_batch: bool,
    ) -> _WeightedBatch | None:
        """Validate a batch and update the schema. Return its rows of positive weight, or None."""
        check_row_alignment(X=X, y=y, sample_weight=sample_weight)
        X = as_table(X)
        estimator_name = type(self).__name__
        if is_first_batch:
            self._check_params()
        else:  # `get_params` takes longer than learning a row
            parameters = {name: self.__dict__[name] for name in self._constraints}
            check_parameters(estimator_name, parameters, self._constraints)
        n_rows = count_rows(X)
        if not n_rows:
            if is_first_batch:
                raise ValueError("Found 0 sample(s) in X, while a minimum of 1 is required.")
            return None

        labels = self._encode_labels(y, classes, n_rows, is_first_batch)
        weights = _check_stream_weights(sample_weight, n_rows, is_first_batch)
        if is_first_batch:
            self.total_weight_ = 0.0
            self.n_rows_with_weights_ = 0
        if sample_weight is not None:
            retained_rows = np.flatnonzero(weights)
            if not len(retained_rows):
                return None
            if len(retained_rows) < n_rows:
                X = take_rows(X, retained_rows)
                labels = labels[retained_rows]
                weights = weights[retained_rows]
            weights = self._rescale_small_weights(weights)

        if is_first_batch:
            schema = IncrementalSchema.from_first_batch(X, self.categorical_features)
        else:
            schema = self.incremental_schema_
        n_classes = len(self.classes_)
        self.incremental_schema_, batch = schema.encode_training_batch(
            X, labels, n_classes, estimator_name, is_first_batch
        )
        if is_first_batch or self.incremental_schema_ is not schema:
            self.set_schema(self.incremental_schema_.schema)
        if is_first_batch:
            self.class_count_ = np.zeros(n_classes, np.int64)
            self.n_samples_seen_ = 0
            self._initialize_state()
        return _WeightedBatch(batch, weights)

    def _encode_labels(
        self, y: TargetLike, classes: ArrayLike | None, n_rows: int, is_first_batch: bool
    ) -> np.ndarray:
        """Return indices into `classes_`, which the first batch sets."""
        if classes is not None:
            self._record_classes(classes, is_first_batch)
        elif is_first_batch:
            self.classes_, labels = encode_classes(y, n_rows)
            return labels
        if (
            type(y) is np.ndarray
            and y.shape == (n_rows,)
            and y.dtype.kind == self.classes_.dtype.kind in "biuU"
        ):
            labels = self.classes_[:-1].searchsorted(y)  # a fast path for small batches
            if (self.classes_[labels] == y).all():
                return labels.astype(np.int32)
        try:
            return encode_known_classes(y, self.classes_, n_rows, "y")
        except ValueError as error:
            error.add_note("Every label of the stream must be in `classes` on the first call to partial_fit.")
            raise

    def _record_classes(self, classes: ArrayLike, is_first_batch: bool) -> None:
        if isinstance(classes, set | frozenset):
            classes = list(classes)
        sorted_classes, _ = encode_classes(classes, len(classes))  # type: ignore[arg-type]
        if is_first_batch:
            self.classes_ = sorted_classes
        elif not np.array_equal(sorted_classes, self.classes_):
            raise ValueError(
                f"classes={sorted_classes.tolist()} is not the same as on the first call, "
                f"{self.classes_.tolist()}. Start a new model to change them."
            )

    def _rescale_small_weights(self, weights: np.ndarray) -> np.ndarray:
        """Divide each weight by the running mean if that is below 1; otherwise tiny weights train nothing."""
        totals = np.cumsum(np.append(self.total_weight_, weights))[1:]
        counts = self.n_rows_with_weights_ + np.arange(1, len(weights) + 1)
        self.total_weight_ = float(totals[-1])
        self.n_rows_with_weights_ += len(weights)
        return weights / np.minimum(totals / counts, 1)

    def _learn_rows(self, rows: _WeightedBatch | None) -> None:
        if rows is None:
            return
        for start in range(0, len(rows.weights), _LEARNING_BATCH_SIZE):
            indices = slice(start, start + _LEARNING_BATCH_SIZE)
            batch = rows.batch.take_rows(indices)
            self._learn_batch(batch, rows.weights[indices])
            self.class_count_ = self.class_count_ + np.bincount(batch.y, minlength=len(self.classes_))
            self.n_samples_seen_ += len(batch)

    def _encode_batch(self, X: TableLike) -> EncodedBatch:
        self._check_fitted()
        return self.incremental_schema_.encode_table(X, len(self.classes_), type(self).__name__)

    def _predict_values(self, X: TableLike) -> np.ndarray:
        return self._predict_batch(self._encode_batch(X))

    def _predict_row(self, row: Row) -> np.ndarray:
        # The kernels do not check that the row and the learners come from the same fit.
        return create_snapshot(self)._predict_values(_to_one_row_table(row))


def _to_one_row_table(row: Row) -> list[Row]:
    return [dict(row) if hasattr(row, "keys") else list(row)]


def _check_stream_weights(sample_weight: ArrayLike | None, n_rows: int, is_first_batch: bool) -> np.ndarray:
    """Validate `sample_weight`. Any batch but the first may consist of zeros."""
    if sample_weight is None:
        return np.ones(n_rows)
    if not is_first_batch and np.shape(sample_weight) == (n_rows,) and not np.any(np.asarray(sample_weight)):
        return np.zeros(n_rows)
    weights = check_weights(sample_weight, n_rows)
    assert weights is not None
    if weights.max() > _MAX_SAMPLE_WEIGHT:
        raise ValueError(
            f"sample_weight is {weights.max():g} in row {weights.argmax()}. In a stream it counts repeats "
            f"of a row, at most {_MAX_SAMPLE_WEIGHT:g}; scale the weights to a mean of about 1."
        )
    return weights
