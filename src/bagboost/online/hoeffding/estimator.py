"""The Hoeffding tree classifier, the default base estimator of the online ensembles."""

import math
from typing import ClassVar

import numpy as np

from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.param_validation import (
    BOOLEAN,
    OPEN_FRACTION,
    make_integer_range,
    make_real_range,
)
from bagboost.online.base import BaseOnlineClassifier
from bagboost.online.hoeffding.tree import HoeffdingTree, HoeffdingTreeParams
from bagboost.online.stream.batch import EncodedBatch
from bagboost.typing import CategoricalFeatures


class HoeffdingTreeClassifier(ClassificationMixin, BaseOnlineClassifier):
    """Incremental decision tree that reads each row once.

    A leaf splits when the information gain of its best feature exceeds that of the second by the Hoeffding
    bound, or when the bound falls below `tie_threshold`. It needs a weight of 25 per observed class, and
    waits four times as long if noise could explain the gain.

    Parameters
    ----------
    max_leaf_nodes : int, default=1024
        Maximum number of leaves. A full tree keeps updating its leaves.
    max_depth : int or None, default=None
        Maximum depth. None means no limit.
    grace_period : int, default=200
        Minimum weight that a leaf observes between two split attempts.
    delta : float, default=1e-4
        Allowed probability of splitting on the wrong feature.
    tie_threshold : float, default=0.2
        The Hoeffding bound below which features count as tied, as a fraction of the maximum possible gain.
    naive_bayes : bool, default=True
        Each leaf predicts by naive Bayes or by its class frequencies, whichever has been more accurate there.
        If False, it always uses the class frequencies.
    categorical_features : "auto", list of str or int, or None, default="auto"
        Columns to treat as categorical, in addition to text columns. Each keeps its first 255 categories.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    class_count_ : ndarray of shape (n_classes,)
        Number of rows learned of each class.
    n_samples_seen_ : int
        Number of rows learned.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names, if they are all strings.

    References
    ----------
    .. [1] P. Domingos and G. Hulten, "Mining High-Speed Data Streams", KDD, 2000.
    .. [2] B. Pfahringer, G. Holmes and R. Kirkby, "Handling Numeric Attributes in Hoeffding Trees", PAKDD,
           2008.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from bagboost.online import HoeffdingTreeClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> HoeffdingTreeClassifier().partial_fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    _constraints: ClassVar = {
        "max_leaf_nodes": make_integer_range(2, 2**24),
        "grace_period": make_integer_range(1),
        "delta": OPEN_FRACTION,
        "tie_threshold": make_real_range(0),
        "naive_bayes": BOOLEAN,
    }

    tree_: HoeffdingTree

    def __init__(
        self,
        *,
        max_leaf_nodes: int = 1024,
        max_depth: int | None = None,
        grace_period: int = 200,
        delta: float = 1e-4,
        tie_threshold: float = 0.2,
        naive_bayes: bool = True,
        categorical_features: CategoricalFeatures = "auto",
    ) -> None:
        self.max_leaf_nodes = max_leaf_nodes
        self.max_depth = max_depth
        self.grace_period = grace_period
        self.delta = delta
        self.tie_threshold = tie_threshold
        self.naive_bayes = naive_bayes
        self.categorical_features = categorical_features

    def get_n_leaves(self) -> int:
        """Return the number of leaves.

        Returns
        -------
        n_leaves : int
            At least 1.
        """
        return self.tree_.n_leaves

    def sprout(self, n_classes: int) -> HoeffdingTree:
        """Create an untrained tree with this estimator's parameters, as an ensemble does for each slot.

        Parameters
        ----------
        n_classes : int
            Number of classes in the stream.

        Returns
        -------
        tree : HoeffdingTree
            The learning state of a tree with one empty leaf.
        """
        self._check_params()
        params = HoeffdingTreeParams(
            max_leaves=int(self.max_leaf_nodes),
            max_depth=int(min(self.max_depth or math.inf, self.max_leaf_nodes)),
            grace_period=float(self.grace_period),
            log_confidence=-math.log(self.delta),
            tie_threshold=float(self.tie_threshold),
            naive_bayes=bool(self.naive_bayes),
        )
        return HoeffdingTree.create_empty(params, n_classes)

    def _initialize_state(self) -> None:
        self.tree_ = self.sprout(len(self.classes_))

    def _learn_batch(self, batch: EncodedBatch, weights: np.ndarray) -> None:
        self.tree_.learn_batch(batch, 0, weights, error_costs=weights)

    def _predict_batch(self, batch: EncodedBatch) -> np.ndarray:
        return self.tree_.predict_proba(batch)
