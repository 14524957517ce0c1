"""The one form of a sum of trees that explanation, inspection and export read."""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from bagboost.engine.model.tree_ensemble import TreeEnsemble
from bagboost.models.series_model import SeriesModel


@dataclass(frozen=True)
class AdditiveTreeModel:
    """Predicts `link(init_score + factor * (the series model + the sum of the trees))`."""

    trees: TreeEnsemble
    init_score: np.ndarray  # [output]
    factor: np.ndarray  # [output]
    link: str  # a key of `objectives.links.LINKS`
    series: SeriesModel | None = None

    @classmethod
    def from_trees(
        cls,
        trees: TreeEnsemble,
        init_score: npt.ArrayLike,
        factor: npt.ArrayLike,
        link: str = "identity",
        series: SeriesModel | None = None,
    ) -> "AdditiveTreeModel":
        """Return the model with `init_score` and `factor` broadcast to one value per output."""
        ones = np.ones(trees.n_outputs)
        return cls(trees, ones * np.asarray(init_score), ones * np.asarray(factor), link, series)
