"""Single classification and regression trees (Breiman et al. 1984)."""

from dataclasses import replace

import numpy as np
from sklearn.utils import Tags

from bagboost.data.dataset import Dataset
from bagboost.engine.model.feature_importance import compute_feature_importances
from bagboost.engine.model.tree_ensemble import TreeEnsemble
from bagboost.engine.splitting.tree_params import TreeParams
from bagboost.estimators.base.estimator import BaseEnsemble
from bagboost.estimators.base.multi_label import MultiLabelMixin
from bagboost.estimators.base.regressor import RegressionMixin
from bagboost.estimators.forest.tree_params import MaxFeatures, resolve_tree_params
from bagboost.models.forest import ForestModel
from bagboost.parallel.executor import Executor
from bagboost.parallel.fit_context import FitContext
from bagboost.training.forest.trainer import train_decision_tree
from bagboost.typing import CategoricalFeatures, ClassWeight, RandomState, TableLike


class BaseDecisionTree(BaseEnsemble):
    """Base class of the single trees."""

    max_depth: int | None
    max_leaf_nodes: int | None
    min_samples_leaf: int
    max_features: MaxFeatures
    max_bins: int
    random_thresholds: bool

    model_: ForestModel

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _fit(self, dataset: Dataset, context: FitContext) -> None:
        dataset = self._encode_training_features(dataset)
        matrix = dataset.X.handle
        context = replace(context, executor=Executor(self.count_threads(dataset.n_rows)))
        tree_params = self.get_tree_params(matrix.n_features)
        self.model_ = train_decision_tree(dataset.with_features(matrix), tree_params, self.max_bins, context)

    def get_tree_params(self, n_features: int) -> TreeParams:
        """Return the parameters in the engine's form, for ensembles that grow such trees themselves.

        Parameters
        ----------
        n_features : int
            Number of encoded features, against which `max_features` is resolved.

        Returns
        -------
        tree_params : TreeParams
            The limits and the split options of a tree.
        """
        return resolve_tree_params(self, n_features)

    def apply(self, X: TableLike) -> np.ndarray:
        """Find the leaf that each row reaches.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to pass through the tree.

        Returns
        -------
        leaves : ndarray of shape (n_rows,)
            The index of each row's leaf among the nodes of the tree.
        """
        matrix = self.encode_features(X)
        return self.model_.predict_leaves(matrix, self.count_threads(matrix.n_rows))[:, 0]

    def get_n_leaves(self) -> int:
        """Count the leaves of the tree.

        Returns
        -------
        n_leaves : int
            The number of leaves.
        """
        return (len(self.trees_.nodes) + 1) // 2

    @property
    def trees_(self) -> TreeEnsemble:
        """The nodes and leaf values of `model_`."""
        self._check_fitted()
        return self.model_.trees

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's fraction of the total split gain in training. It favors columns with many values."""
        return compute_feature_importances(self.trees_, self.schema_.source_columns, self.schema_.n_columns)


class DecisionTreeClassifier(MultiLabelMixin, BaseDecisionTree):
    """Decision tree classifier.

    The tree is split by Gini impurity, by default until its leaves are pure. With several columns in `y`, it
    is split by the sum of their impurities.

    Parameters
    ----------
    max_depth : int or None, default=None
        Maximum depth of a tree. None means no limit.
    max_leaf_nodes : int or None, default=None
        Maximum number of leaves of a tree. The splits of highest gain are kept. None means no limit.
    min_samples_leaf : int, default=1
        Minimum number of training rows in a leaf.
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        Number of features evaluated at each split. A float is a fraction of all features, and None means all.
        A feature that cannot split the node does not count.
    max_bins : int, default=255
        Maximum number of histogram bins per feature, from 2 to 255. Rows that share every bin cannot be
        separated.
    random_thresholds : bool, default=False
        Whether to evaluate one random threshold per feature instead of all thresholds.
    categorical_features : "auto", list of str, int or bool, or None, default="auto"
        Columns to treat as categorical, by name, index or mask, besides those of text or categorical type.
    class_weight : dict, list of dicts, "balanced" or None, default=None
        Weights by label, which multiply `sample_weight`. "balanced" gives every class the same total weight.
        With several targets, pass one dict per target.
    n_jobs : int or None, default=None
        Number of threads. None and -1 mean every usable CPU. The result does not depend on it.
    random_state : int, RandomState, Generator or None, default=None
        Seed of all random choices. An int makes the fit reproducible.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of them
        The class labels; one array per target if `y` has several columns.
    positive_class_ : label or None
        The class that `decide` set; by default the second of two classes.
    model_ : ForestModel
        The fitted model.
    trees_ : TreeEnsemble
        The nodes and leaf values of the tree.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's fraction of the total split gain in training.
    schema_ : Schema
        The encoding of the input columns.
    n_features_in_ : int
        Number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. Available only if all are strings.

    References
    ----------
    Breiman, Friedman, Olshen and Stone (1984). Classification and Regression Trees.

    Examples
    --------
    >>> model = DecisionTreeClassifier().fit([[0, 0], [0, 1], [1, 0], [1, 1]], list("abba"))
    >>> model.predict([[1, 0]]).tolist()
    ['b']
    """

    def __init__(
        self,
        *,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: int = 1,
        max_features: MaxFeatures = None,
        max_bins: int = 255,
        random_thresholds: bool = False,
        categorical_features: CategoricalFeatures = "auto",
        class_weight: ClassWeight | list[ClassWeight] = None,
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.max_bins = max_bins
        self.random_thresholds = random_thresholds
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state


class DecisionTreeRegressor(RegressionMixin, BaseDecisionTree):
    """Decision tree regressor.

    The tree is split by squared error, by default until its leaves are pure. With several columns in `y`,
    each is standardized, so that they have equal influence.

    Parameters
    ----------
    max_depth : int or None, default=None
        Maximum depth of a tree. None means no limit.
    max_leaf_nodes : int or None, default=None
        Maximum number of leaves of a tree. The splits of highest gain are kept. None means no limit.
    min_samples_leaf : int, default=1
        Minimum number of training rows in a leaf.
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        Number of features evaluated at each split. A float is a fraction of all features, and None means all.
        A feature that cannot split the node does not count.
    max_bins : int, default=255
        Maximum number of histogram bins per feature, from 2 to 255. Rows that share every bin cannot be
        separated.
    random_thresholds : bool, default=False
        Whether to evaluate one random threshold per feature instead of all thresholds.
    categorical_features : "auto", list of str, int or bool, or None, default="auto"
        Columns to treat as categorical, by name, index or mask, besides those of text or categorical type.
    n_jobs : int or None, default=None
        Number of threads. None and -1 mean every usable CPU. The result does not depend on it.
    random_state : int, RandomState, Generator or None, default=None
        Seed of all random choices. An int makes the fit reproducible.

    Attributes
    ----------
    model_ : ForestModel
        The fitted model.
    trees_ : TreeEnsemble
        The nodes and leaf values of the tree.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's fraction of the total split gain in training.
    schema_ : Schema
        The encoding of the input columns.
    n_features_in_ : int
        Number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. Available only if all are strings.

    References
    ----------
    Breiman, Friedman, Olshen and Stone (1984). Classification and Regression Trees.

    Examples
    --------
    >>> model = DecisionTreeRegressor(max_depth=1).fit([[1], [2], [3], [4]], [1, 2, 6, 7])
    >>> model.predict([[0], [9]]).tolist()
    [1.5, 6.5]
    """

    def __init__(
        self,
        *,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: int = 1,
        max_features: MaxFeatures = None,
        max_bins: int = 255,
        random_thresholds: bool = False,
        categorical_features: CategoricalFeatures = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.max_bins = max_bins
        self.random_thresholds = random_thresholds
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
