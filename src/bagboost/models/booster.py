"""The fitted models of gradient boosting: one sequence of trees, and the mean of several."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from bagboost.engine.inference.predictor import get_predictor, run_on_row_ranges
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.model.tree_ensemble import TreeEnsemble
from bagboost.models.additive_trees import AdditiveTreeModel
from bagboost.models.fitted_model import FittedModel
from bagboost.models.series_model import SeriesModel
from bagboost.objectives import LINKS


@dataclass(frozen=True, eq=False)
class Booster(FittedModel[FeatureMatrix]):
    """Predicts `center + scale * link(init_score + the series model + the sum of the trees)`."""

    trees: TreeEnsemble
    init_score: np.ndarray  # [output]
    link: str  # a key of `LINKS`
    center: np.ndarray | None = None  # [output]; None, like `scale`, if the targets were not standardized
    scale: np.ndarray | None = None
    trees_per_iteration: int = 1
    series: SeriesModel | None = None  # its score is added to every output
    unshifted_init_score: np.ndarray | None = None  # the one that the trees were fitted from, if it differs

    def __post_init__(self) -> None:
        # The prediction kernels check no bounds, and the fields may come from a file.
        if not isinstance(self.trees, TreeEnsemble):
            raise ValueError(f"trees must be a TreeEnsemble; got {type(self.trees).__name__}.")
        arrays = {"init_score": self.init_score}
        if self.center is not None or self.scale is not None:
            arrays |= {"center": np.asarray(self.center), "scale": np.asarray(self.scale)}
        if self.unshifted_init_score is not None:
            arrays["unshifted_init_score"] = self.unshifted_init_score
        for name, array in arrays.items():
            if np.shape(array) != (self.n_outputs,):
                raise ValueError(
                    f"{name} has shape {np.shape(array)}, but the trees have n_outputs={self.n_outputs}."
                )
        if not isinstance(self.series, SeriesModel | None):
            raise ValueError(f"series must be a SeriesModel or None; got {type(self.series).__name__}.")
        if self.link not in LINKS:
            raise ValueError(f"link must be one of {list(LINKS)}; got {self.link!r}.")
        if self.trees_per_iteration < 1:
            raise ValueError(f"trees_per_iteration must be at least 1; got {self.trees_per_iteration}.")

    def __reduce__(self) -> tuple:
        return Booster, tuple(getattr(self, field.name) for field in fields(self))

    @property
    def n_outputs(self) -> int:
        return self.trees.n_outputs

    @property
    def n_iterations(self) -> int:
        return len(self.trees) // self.trees_per_iteration

    def predict_values(self, features: FeatureMatrix, n_threads: int = 1) -> np.ndarray:
        # A thread applies the link to its own rows, while they are still in its cache.
        scores = np.empty((features.n_rows, len(self.init_score)))
        values = np.empty((features.n_rows, 2)) if self.link == "logistic" else scores
        add_tree_values = get_predictor(self.trees).make_prediction_job(features, scores)

        def predict_row_range(row_range: tuple[int, int]) -> None:
            rows = slice(*row_range)
            scores[rows] = self.init_score
            if self.series is not None:
                scores[rows] += self.series.predict_scores(features.slice_rows(*row_range))[:, None]
            add_tree_values(row_range)
            values[rows] = self.apply_link(scores[rows])

        run_on_row_ranges(predict_row_range, features.n_rows, len(self.trees), n_threads)
        return values

    def predict_raw(
        self, features: FeatureMatrix, n_threads: int = 1, n_iterations: int | None = None
    ) -> np.ndarray:
        """Return the scores before the link, as [row, output], after `n_iterations` or all iterations."""
        scores = np.empty((features.n_rows, len(self.init_score)))
        scores[:] = self.init_score
        if self.series is not None:
            scores += self.series.predict_scores(features)[:, None]
        tree_indices = None if n_iterations is None else self._get_tree_indices(0, n_iterations)
        get_predictor(self.trees).add_predictions(features, scores, n_threads, tree_indices)
        return scores

    def predict_raw_row(self, row_features: np.ndarray) -> np.ndarray:
        """Return the raw scores of one encoded row, as [1, output]."""
        init_score = self.init_score
        if self.series is not None:
            init_score = init_score + self.series.predict_row_score(row_features)
        return get_predictor(self.trees).predict_row(row_features, init_score)[None]

    def iterate_staged_scores(self, features: FeatureMatrix, n_threads: int = 1) -> Iterator[np.ndarray]:
        """Yield the result of `predict_raw` after each iteration. Only the last has the intercept shift."""
        scores = self.undo_intercept_shift().predict_raw(features, n_iterations=0)
        for iteration in range(self.n_iterations):
            tree_indices = self._get_tree_indices(iteration, iteration + 1)
            get_predictor(self.trees).add_predictions(features, scores, n_threads, tree_indices)
            if iteration == self.n_iterations - 1 and self.unshifted_init_score is not None:
                scores = self.predict_raw(features, n_threads)
            yield scores.copy()

    def iterate_staged_values(self, features: FeatureMatrix, n_threads: int = 1) -> Iterator[np.ndarray]:
        """Yield the result of `predict_values` after each iteration."""
        return map(self.apply_link, self.iterate_staged_scores(features, n_threads))

    def apply_link(self, raw_scores: np.ndarray) -> np.ndarray:
        """Return the probabilities, or the values in the target's units, for `raw_scores[row, output]`."""
        values = LINKS[self.link].apply(raw_scores)
        if self.center is None or self.scale is None:
            return values
        # For a single row, NumPy is twice as fast if the operands have equal shapes.
        return self.center[None] + self.scale[None] * values

    def shift_intercept(self, shift: np.ndarray) -> Self:
        """Return the booster with `shift[output]` added to all raw scores."""
        if not shift.any():
            return self
        unshifted_init_score = self.undo_intercept_shift().init_score
        return replace(self, init_score=self.init_score + shift, unshifted_init_score=unshifted_init_score)

    def undo_intercept_shift(self) -> Self:
        """Return the booster as boosting left it, from which a warm start continues."""
        if self.unshifted_init_score is None:
            return self
        return replace(self, init_score=self.unshifted_init_score, unshifted_init_score=None)

    def truncate_iterations(self, n_iterations: int) -> Self:
        booster = self.undo_intercept_shift() if n_iterations < self.n_iterations else self
        return replace(booster, trees=self.trees.select_trees(self._get_tree_indices(0, n_iterations)))

    def to_additive_trees(self, *, allow_mean: bool = False) -> AdditiveTreeModel:
        if self.center is None or self.scale is None:
            return AdditiveTreeModel.from_trees(self.trees, self.init_score, 1, self.link, self.series)
        if self.link == "exp":  # the targets of a log link are scaled, never centered
            init_score = self.init_score + np.log(self.scale)
            return AdditiveTreeModel.from_trees(self.trees, init_score, 1, self.link, self.series)
        init_score = self.center + self.scale * self.init_score
        return AdditiveTreeModel.from_trees(self.trees, init_score, self.scale, self.link, self.series)

    def _get_tree_indices(self, first_iteration: int, stop_iteration: int) -> range:
        return range(first_iteration * self.trees_per_iteration, stop_iteration * self.trees_per_iteration)


@dataclass(frozen=True, eq=False)
class AveragedBooster(FittedModel[FeatureMatrix]):
    """Predicts from the mean raw score of `boosters`, which have the same link, scale and series model."""

    boosters: list[Booster]
    fallback: Booster | None = None  # the constant model, only if `boosters` is empty
    init_score: np.ndarray | None = None  # replaces the boosters' mean, if a file stores only the mean

    def __post_init__(self) -> None:
        models: Sequence[object] = self.boosters or [self.fallback]
        if not all(isinstance(model, Booster) for model in models):
            raise ValueError("boosters, or fallback if there are none, must be Booster objects.")
        output_counts = {booster.n_outputs for booster in self.boosters}
        if len(output_counts) > 1:
            raise ValueError(f"boosters must have the same n_outputs; got {sorted(output_counts)}.")

    def __reduce__(self) -> tuple:
        return AveragedBooster, (self.boosters, self.fallback, self.init_score)

    @cached_property
    def merged(self) -> Booster:
        """The equivalent single booster, whose leaf values are divided by the number of boosters."""
        n_boosters = len(self.boosters)
        if n_boosters == 0:
            assert self.fallback is not None
            return self.fallback
        if n_boosters == 1:
            return self.boosters[0]
        ensembles = [booster.trees for booster in self.boosters]
        trees = TreeEnsemble.concatenate(ensembles, [1 / n_boosters] * n_boosters)
        init_score = self.init_score
        if init_score is None:
            init_score = np.mean([booster.init_score for booster in self.boosters], axis=0)
        return replace(self.boosters[0], trees=trees, init_score=init_score)

    @property
    def trees(self) -> TreeEnsemble:
        return self.merged.trees

    def predict_values(self, features: FeatureMatrix, n_threads: int = 1) -> np.ndarray:
        return self.merged.predict_values(features, n_threads)

    def predict_raw(self, features: FeatureMatrix, n_threads: int = 1) -> np.ndarray:
        return self.merged.predict_raw(features, n_threads)

    def predict_by_estimator(self, features: FeatureMatrix, n_threads: int = 1) -> np.ndarray:
        if not self.boosters:
            return np.empty((0, *self.predict_values(features, n_threads).shape))
        return np.array([booster.predict_values(features, n_threads) for booster in self.boosters])

    def with_series(self, series: SeriesModel | None) -> Self:
        """Return the model with `series` in each of its boosters."""
        boosters = [replace(booster, series=series) for booster in self.boosters]
        fallback = self.fallback and replace(self.fallback, series=series)
        return replace(self, boosters=boosters, fallback=fallback)

    def shift_intercept(self, shift: np.ndarray) -> Self:
        """Return the model with `shift[output]` added to the raw scores of each booster."""
        if not shift.any():
            return self
        boosters = [booster.shift_intercept(shift) for booster in self.boosters]
        return replace(
            self, boosters=boosters, fallback=self.fallback and self.fallback.shift_intercept(shift)
        )

    def select_estimators(self, indices: np.ndarray) -> Self:
        return replace(self, boosters=[self.boosters[index] for index in indices])

    def to_additive_trees(self, *, allow_mean: bool = False) -> AdditiveTreeModel:
        return self.merged.to_additive_trees()
