"""The task mixin of classifiers that accept several label columns."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from sklearn.utils import Tags

from bagboost.data.array_checks import split_columns
from bagboost.data.containers.adapters import as_table, get_shape
from bagboost.data.sample_weights import apply_class_weights
from bagboost.data.targets import align_target_columns, compare_labels, encode_classes, get_target_names
from bagboost.data.task import Task
from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.estimator import EncodedTarget
from bagboost.estimators.base.snapshots import isolate_predictions
from bagboost.typing import ClassWeight, Row, TableLike, TargetLike


def split_by_target(probabilities: np.ndarray, classes: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Split side-by-side probabilities into one [row, class] array per target."""
    boundaries = np.cumsum([len(target_classes) for target_classes in classes])[:-1]
    return np.split(probabilities, boundaries, axis=1)


def find_most_probable_codes(probabilities: np.ndarray, classes: Sequence[np.ndarray]) -> np.ndarray:
    """Return the code of each target's most probable class, as [row, target]."""
    return np.column_stack([block.argmax(axis=1) for block in split_by_target(probabilities, classes)])


@isolate_predictions
class MultiLabelMixin(ClassificationMixin):
    """A `ClassificationMixin` that also accepts several columns in `y`.

    The model is then a regressor on one indicator per class of each column. The indicators' squared error is
    the sum of the columns' Gini impurities, and their means are probabilities. As in scikit-learn, `classes_`
    and the probabilities are lists with one entry per column.
    """

    class_weight: ClassWeight | list[ClassWeight]
    classes_: Any  # an array, or a list of one array per target
    target_names_: list[Hashable] | None = None  # the columns of y, if it was a frame of several

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def predict_proba(self, X: TableLike) -> Any:
        """Predict class probabilities.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to predict.

        Returns
        -------
        probabilities : ndarray of shape (n_rows, n_classes), or a list of them
            The columns are in the order of `classes_`. With several targets, there is one array per target.
        """
        probabilities = self._predict_values(X)
        return split_by_target(probabilities, self.classes_) if self._is_multi_label else probabilities

    def predict(self, X: TableLike) -> np.ndarray:
        """Predict class labels.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to predict.

        Returns
        -------
        labels : ndarray of shape (n_rows,) or (n_rows, n_targets)
            The most probable class of each target, unless `decide` has set a threshold.
        """
        return self.decide_labels(self._predict_values(X))

    def predict_proba_one(self, row: Row) -> Any:
        """Predict the class probabilities of one row, with less overhead than `predict_proba`.

        Parameters
        ----------
        row : mapping or sequence
            Values by column name, or in the order of the training columns.

        Returns
        -------
        probabilities : dict, or a list of dicts
            The probability of each label. With several targets, there is one dict per target.
        """
        if not self._is_multi_label:
            return super().predict_proba_one(row)
        blocks = split_by_target(self._predict_row(row), self.classes_)
        return [
            dict(zip(classes.tolist(), probabilities[0].tolist(), strict=True))
            for classes, probabilities in zip(self.classes_, blocks, strict=True)
        ]

    def decide_labels(self, probabilities: np.ndarray) -> np.ndarray:
        if not self._is_multi_label:
            return super().decide_labels(probabilities)
        dtype_kinds = {classes.dtype.kind for classes in self.classes_}
        # Stacking numbers beside strings would convert the numbers to strings.
        dtype = None if len(dtype_kinds) == 1 or dtype_kinds <= set("iuf") else object
        codes = find_most_probable_codes(probabilities, self.classes_)
        return np.column_stack(
            [np.asarray(classes, dtype)[codes[:, index]] for index, classes in enumerate(self.classes_)]
        )

    @property
    def positive_class_(self) -> Any:
        """The class that `decide` set. By default it is the second of two classes, and otherwise None."""
        return None if self._is_multi_label else super().positive_class_

    @property
    def _is_multi_label(self) -> bool:
        return isinstance(self.__dict__.get("classes_"), list)

    def _check_single_target(self, method_name: str) -> None:
        if self._is_multi_label:
            raise ValueError(
                f"{method_name} needs a model of one column of labels, but this model has "
                f"{len(self.classes_)}. Fit a model to each column."
            )

    def _encode_target(self, y: TargetLike, n_rows: int, weights: np.ndarray | None) -> EncodedTarget:
        if self._is_warm_start():
            y = align_target_columns(y, self.target_names_, "y")
        else:
            self.target_names_ = get_target_names(y)
        shape = () if y is None else get_shape(as_table(y))
        has_several_columns = len(shape) == 2 and shape[1] > 1
        if self._is_warm_start() and has_several_columns != self._is_multi_label:
            n_expected = len(self.classes_) if self._is_multi_label else 1
            raise ValueError(
                f"warm_start needs {n_expected} column(s) in y, as in the earlier fit; got shape {shape}. "
                "Set warm_start=False."
            )
        if not has_several_columns:
            return super()._encode_target(y, n_rows, weights)

        classes, codes = _encode_label_columns(y, n_rows)
        if self._is_warm_start() and list(map(list, classes)) != list(map(list, self.classes_)):
            raise ValueError("warm_start needs the same classes as the earlier fit. Set warm_start=False.")
        weights = _apply_target_class_weights(self.class_weight, classes, codes, weights)
        self.classes_ = classes
        indicators = [np.eye(len(classes[index]))[codes[index]] for index in range(len(classes))]
        return EncodedTarget(np.hstack(indicators), weights, Task.MULTI_LABEL)

    def _compare_labels(self, y: TargetLike, predictions: np.ndarray) -> np.ndarray:
        if not self._is_multi_label:
            return super()._compare_labels(y, predictions)
        y = as_table(align_target_columns(y, self.target_names_, "y"))
        if get_shape(y) != predictions.shape:
            raise ValueError(f"y has the shape {get_shape(y)}, but the predictions have {predictions.shape}.")
        columns = split_columns(y, len(predictions), "y")[0]
        return np.all(list(map(compare_labels, columns, predictions.T, self.classes_)), axis=0)

    def _set_calibration_data(
        self, X: TableLike, predictions: np.ndarray, y: np.ndarray, weights: np.ndarray | None
    ) -> None:
        if not self._is_multi_label:
            super()._set_calibration_data(X, predictions, y, weights)


def _encode_label_columns(y: TargetLike, n_rows: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return the classes and the class codes of each column of `y`."""
    classes = []
    codes = []
    for index, column in enumerate(split_columns(y, n_rows, "y")[0]):
        try:
            column_classes, column_codes = encode_classes(column, n_rows)
        except ValueError as error:
            raise ValueError(f"Column {index} of y: {error}") from error
        classes.append(column_classes)
        codes.append(column_codes)
    return classes, codes


def _apply_target_class_weights(
    class_weight: ClassWeight | list[ClassWeight],
    classes: Sequence[np.ndarray],
    codes: Sequence[np.ndarray],
    sample_weight: np.ndarray | None,
) -> np.ndarray | None:
    """Return `sample_weight` times the class weights of every target."""
    n_targets = len(classes)
    if class_weight is None or isinstance(class_weight, str):
        class_weight = [class_weight] * n_targets
    if not isinstance(class_weight, list) or len(class_weight) != n_targets:
        raise ValueError(
            f"y has {n_targets} columns, so class_weight must be None, 'balanced' or a list of "
            f"{n_targets} dicts; got {class_weight!r}."
        )
    weights = sample_weight
    for target_weight, target_classes, target_codes in zip(class_weight, classes, codes, strict=True):
        if target_weight is None:
            continue
        factors = apply_class_weights(target_weight, target_classes, target_codes, sample_weight)
        assert factors is not None
        if sample_weight is not None:
            factors = factors / np.where(sample_weight > 0, sample_weight, 1)
        weights = factors if weights is None else weights * factors
    if weights is not None and not weights.any():
        raise ValueError("class_weight leaves every row a weight of zero; give more classes a weight.")
    return weights
