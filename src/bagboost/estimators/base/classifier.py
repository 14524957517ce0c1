"""The task mixin of classifiers: labels, probabilities, decision thresholds and prediction sets."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from bagboost.data.alignment import check_row_alignment
from bagboost.data.partitioned import PartitionedData
from bagboost.data.sample_weights import apply_class_weights, check_weights
from bagboost.data.targets import (
    compare_labels,
    encode_known_classes,
    encode_partitioned_classes,
    format_classes,
    get_class_index,
)
from bagboost.data.task import Task
from bagboost.engine.parallel.collective import count_codes, get_item
from bagboost.estimators.base.estimator import EncodedTarget, MixinBase
from bagboost.estimators.base.snapshots import isolate_predictions
from bagboost.meta.calibration.conformal import CalibrationData
from bagboost.meta.calibration.decision_threshold import (
    DecisionThreshold,
    find_min_cost_threshold,
    has_implicit_positive_class,
    parse_cost,
)
from bagboost.typing import ArrayLike, Label, Row, TableLike, TargetLike

_MOST_PROBABLE_CLASS = DecisionThreshold(positive=0, threshold=None)


@isolate_predictions
class ClassificationMixin(ClassifierMixin, MixinBase):
    """Makes a `BaseEnsemble` a classifier. Its model is trained on class codes and predicts probabilities."""

    classes_: np.ndarray
    decision_: DecisionThreshold  # set by `decide`

    def predict_proba(self, X: TableLike) -> np.ndarray:
        """Predict class probabilities.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to predict.

        Returns
        -------
        probabilities : ndarray of shape (n_rows, n_classes)
            The columns are in the order of `classes_`.
        """
        return self._predict_values(X)

    def predict(self, X: TableLike) -> np.ndarray:
        """Predict class labels.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to predict.

        Returns
        -------
        labels : ndarray of shape (n_rows,)
            Each row's most probable class, the first in a tie, unless `decide` has set a threshold.
        """
        return self.decide_labels(self.predict_proba(X))

    def predict_one(self, row: Row) -> Any:
        """Predict the label of one row, with less overhead than `predict`.

        Parameters
        ----------
        row : mapping or sequence
            Values by column name, or in the order of the training columns.

        Returns
        -------
        label : object
            The predicted class; a list of classes if the model has several targets.
        """
        return self.decide_labels(self._predict_row(row)).tolist()[0]

    def predict_proba_one(self, row: Row) -> dict[Label, float]:
        """Predict the class probabilities of one row, with less overhead than `predict_proba`.

        Parameters
        ----------
        row : mapping or sequence
            Values by column name, or in the order of the training columns.

        Returns
        -------
        probabilities : dict
            The probability of each label.
        """
        probabilities = self._predict_row(row)[0]
        return dict(zip(self.classes_.tolist(), probabilities.tolist(), strict=True))

    def predict_positive_proba(self, X: TableLike) -> np.ndarray:
        """Predict the probability of `positive_class_`.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to predict.

        Returns
        -------
        probabilities : ndarray of shape (n_rows,)
            One column of `predict_proba`.
        """
        self._check_single_target("predict_positive_proba")
        probabilities = self.predict_proba(X)
        if self.positive_class_ is None:
            raise ValueError(
                f"None of the {len(self.classes_)} classes is the positive one. Call decide(positive=...)."
            )
        return probabilities[:, get_class_index(self.positive_class_, self.classes_, "positive")]

    def predict_set(self, X: TableLike, coverage: float = 0.9) -> np.ndarray:
        """Predict conformal sets of plausible classes.

        The model needs `held_out_predictions_` or a call to `calibrate`.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to predict.
        coverage : float, default=0.9
            For each class, the fraction of its rows whose sets contain it.

        Returns
        -------
        is_plausible : ndarray of bool of shape (n_rows, n_classes)
            The columns are in the order of `classes_`. A row's set can be empty.

        References
        ----------
        Sadinle, Lei and Wasserman (2019). Least ambiguous set-valued classifiers with bounded error levels.
        """
        self._check_single_target("predict_set")
        return self._get_calibration_data("predict_set").predict_sets(self.predict_proba(X), coverage)

    def score(self, X: TableLike, y: TargetLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy of `predict`.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to predict.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            True labels, of any type that `fit` accepts. With several targets, a row is correct only if
            all of them are.
        sample_weight : array-like of shape (n_rows,), default=None
            Row weights.

        Returns
        -------
        accuracy : float
            The weighted fraction of correct rows.
        """
        check_row_alignment(X=X, y=y, sample_weight=sample_weight)
        is_correct = self._compare_labels(y, self.predict(X))
        return float(np.average(is_correct, weights=check_weights(sample_weight, len(is_correct))))

    def decide(
        self,
        positive: Label | None = None,
        *,
        cost: Mapping[str, float] | None = None,
        threshold: float | None = None,
    ) -> Self:
        """Set the positive class, and the probability from which `predict` returns it.

        A row below the threshold gets the most probable other class. A new `fit` discards the decision.

        Parameters
        ----------
        positive : label, default=None
            The positive class. It can be omitted if an earlier call set it, or if the labels are 0 and 1,
            -1 and 1, or booleans.
        cost : dict, default=None
            The costs of a false negative and of a false positive, such as `{"fn": 5, "fp": 1}`. The threshold
            minimizes the expected cost. The model needs `held_out_predictions_` or a call to `calibrate`.
        threshold : float, default=None
            A value from 0 to 1, instead of `cost`. With neither, the most probable class is predicted.

        Returns
        -------
        self : estimator
            The estimator, with `decision_` set.
        """
        self._check_fitted()
        self._check_single_target("decide")
        if positive is None:
            if "decision_" not in self.__dict__ and not has_implicit_positive_class(self.classes_):
                raise ValueError(
                    f"Pass positive, the positive class: one of {format_classes(self.classes_)}."
                )
            positive = self.positive_class_
        decision = DecisionThreshold(get_class_index(positive, self.classes_, "positive"))
        if threshold is not None:
            if cost is not None:
                raise ValueError(
                    f"Pass either cost or threshold; got cost={cost!r}, threshold={threshold!r}."
                )
            if not isinstance(threshold, Real) or not 0 <= threshold <= 1:
                raise ValueError(f"threshold must be a number from 0 to 1; got {threshold!r}.")
            decision = replace(decision, threshold=float(threshold))
        elif cost is not None:
            fn, fp = parse_cost(cost)
            decision = self._fit_threshold(replace(decision, fn=fn, fp=fp))
        self.decision_ = decision
        return self

    def decide_labels(self, probabilities: np.ndarray) -> np.ndarray:
        """Convert probabilities to labels as `predict` does.

        Parameters
        ----------
        probabilities : ndarray of shape (n_rows, n_classes)
            The result of `predict_values`.

        Returns
        -------
        labels : ndarray of shape (n_rows,) or (n_rows, n_targets)
            The classes that the decision threshold, if there is one, selects.
        """
        return self.classes_[
            self.__dict__.get("decision_", _MOST_PROBABLE_CLASS).predict_codes(probabilities)
        ]

    @property
    def positive_class_(self) -> Any:
        """The class that `decide` set. By default it is the second of two classes, and None among more."""
        if "decision_" in self.__dict__:
            return self.classes_.tolist()[self.decision_.positive]
        return self.classes_.tolist()[1] if len(self.classes_) == 2 else None

    def _encode_target(self, y: TargetLike, n_rows: int, weights: np.ndarray | None) -> EncodedTarget:
        labels = PartitionedData.from_argument(y, n_rows)
        collective = labels.collective
        classes, codes = encode_partitioned_classes(labels)
        class_weight = self._get_optional_param("class_weight")
        weights = apply_class_weights(class_weight, classes, codes, weights, collective)
        if weights is not None or labels.shared_schema is not None:
            # Drop the classes that no row of positive weight has.
            has_weight = collective.reduce_sum(count_codes, codes, len(classes), weights) > 0
            classes = classes[has_weight]
            codes = collective.map(get_item, np.cumsum(has_weight, dtype=np.int32) - 1, codes)
        if self._is_warm_start() and not np.array_equal(classes, self.classes_):
            raise ValueError(
                f"warm_start needs the same classes as the earlier fit, {format_classes(self.classes_)}; "
                f"got {format_classes(classes)}. Set warm_start=False."
            )
        self.classes_ = classes
        return EncodedTarget(codes, weights, Task.from_class_count(len(classes)), classes)

    def _encode_new_target(
        self, y: TargetLike, n_rows: int, weights: np.ndarray | None, name: str = "y_val"
    ) -> tuple[np.ndarray, np.ndarray | None]:
        codes = encode_known_classes(y, self.classes_, n_rows, name)
        class_weight = self._get_optional_param("class_weight")
        return codes, apply_class_weights(class_weight, self.classes_, codes, weights)

    def _compare_labels(self, y: TargetLike, predictions: np.ndarray) -> np.ndarray:
        """Return whether each row is predicted correctly."""
        return compare_labels(y, predictions, self.classes_)

    def _fit_threshold(self, decision: DecisionThreshold) -> DecisionThreshold:
        """Return `decision` with the threshold that minimizes its costs on the calibration rows."""
        probabilities, codes, weights = self._get_calibration_data("cost").predicted_rows
        return replace(decision, threshold=find_min_cost_threshold(decision, probabilities, codes, weights))

    def _set_calibration_data(
        self, X: TableLike, predictions: np.ndarray, y: np.ndarray, weights: np.ndarray | None
    ) -> None:
        if np.isnan(predictions[:, 0]).all():
            return
        codes = y.astype(np.min_scalar_type(len(self.classes_)))
        self.held_out_outcomes_ = CalibrationData(predictions, codes, weights)
        if "decision_" in self.__dict__ and self.decision_.fn:
            self.decision_ = self._fit_threshold(self.decision_)
