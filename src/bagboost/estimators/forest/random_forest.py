"""Random forests (Breiman 2001) and extremely randomized trees (Geurts, Ernst and Wehenkel 2006)."""

from typing import ClassVar, Literal

from bagboost.estimators.base.multi_label import MultiLabelMixin
from bagboost.estimators.base.param_validation import BOOLEAN, make_string_options
from bagboost.estimators.base.regressor import RegressionMixin
from bagboost.estimators.forest.base import BaseForest
from bagboost.estimators.forest.tree_params import MaxFeatures
from bagboost.typing import CategoricalFeatures, ClassWeight, RandomState

_CLASSIFIER_CONSTRAINTS = BaseForest._constraints | {"bootstrap": BOOLEAN | make_string_options("balanced")}


class RandomForestClassifier(MultiLabelMixin, BaseForest):
    """Random forest classifier.

    Averages the class probabilities of fully grown trees on bootstraps. Each split is the best among a few
    random features. Probabilities can be exactly 0; raise `min_samples_leaf` if log loss matters. `y` may
    have several columns.

    Parameters
    ----------
    n_estimators : int, default=100
        Number of trees.
    max_depth : int or None, default=None
        Maximum depth of a tree. None means no limit.
    max_leaf_nodes : int or None, default=None
        Maximum number of leaves of a tree. The splits of highest gain are kept. None means no limit.
    min_samples_leaf : int, default=1
        Minimum number of training rows in a leaf. A row drawn several times counts once.
    max_features : int, float, {"sqrt", "log2"} or None, default="sqrt"
        Number of features evaluated at each split. A float is a fraction of all features, and None means all.
        A feature that cannot split the node does not count.
    max_bins : int, default=255
        Maximum number of histogram bins per feature, from 2 to 255. Rows that share every bin cannot be
        separated.
    bootstrap : bool or "balanced", default=True
        Whether each tree is grown on a Poisson bootstrap of the rows, or of the `groups` given to `fit`. Rows
        are drawn in proportion to their weights. With "balanced", every class expects as many draws as the
        smallest class has rows.
    subsample : float, default=1.0
        Expected number of draws, as a fraction of the rows. A value below 1 requires a bootstrap.
    oob_score : bool, default=False
        Whether to compute out-of-bag predictions and scores, which also calibrate the model. Requires a
        bootstrap, and cannot be combined with the `time` argument of `fit`.
    categorical_features : "auto", list of str, int or bool, or None, default="auto"
        Columns to treat as categorical, by name, index or mask, besides those of text or categorical type.
    class_weight : dict, list of dicts, "balanced" or None, default=None
        Weights by label, which multiply `sample_weight`. "balanced" gives every class the same total weight.
        With several targets, pass one dict per target.
    warm_start : bool, default=False
        Whether `fit` keeps the fitted trees and their features, and adds trees up to `n_estimators`. With
        `oob_score=True`, every fit needs the same rows in the same order.
    n_jobs : int or None, default=None
        Number of threads. None and -1 mean every usable CPU. The result does not depend on it.
    random_state : int, RandomState, Generator or None, default=None
        Seed of all random choices. An int makes the fit reproducible.
    verbose : bool, default=False
        Whether to show a progress bar on standard error.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of them
        The class labels; one array per target if `y` has several columns.
    positive_class_ : label or None
        The class that `decide` set; by default the second of two classes.
    model_ : ForestModel
        The fitted model.
    trees_ : TreeEnsemble
        The nodes and leaf values of the trees.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's fraction of the total split gain in training.
    member_weights_ : ndarray of shape (n_estimators,)
        The weight of each tree in a prediction, which is the same for all.
    held_out_predictions_ : ndarray of shape (n_rows, n_classes)
        Each row's mean prediction by the trees that did not draw it; NaN if every tree did. Available only if
        `oob_score=True`.
    oob_decision_function_ : ndarray of shape (n_rows, n_classes), or a list of them
        `held_out_predictions_` in the layout of `predict_proba`. Available only if `oob_score=True`.
    oob_counts_ : ndarray of shape (n_rows,)
        For each row of positive weight, the number of trees that did not draw it. Available only if
        `oob_score=True`.
    oob_score_ : float
        Out-of-bag accuracy. Available only if `oob_score=True`.
    held_out_score_ : HeldOutScore
        Out-of-bag log loss; RMSE with several targets. Available only if `oob_score=True`.
    schema_ : Schema
        The encoding of the input columns.
    n_features_in_ : int
        Number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. Available only if all are strings.

    References
    ----------
    Breiman (2001). Random forests. Machine Learning 45.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> RandomForestClassifier(oob_score=True, random_state=0).fit(X, y).oob_score_ > 0.95
    True
    """

    _constraints: ClassVar = _CLASSIFIER_CONSTRAINTS
    random_thresholds = False

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: int = 1,
        max_features: MaxFeatures = "sqrt",
        max_bins: int = 255,
        bootstrap: bool | Literal["balanced"] = True,
        subsample: float = 1.0,
        oob_score: bool = False,
        categorical_features: CategoricalFeatures = "auto",
        class_weight: ClassWeight | list[ClassWeight] = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.max_bins = max_bins
        self.bootstrap = bootstrap
        self.subsample = subsample
        self.oob_score = oob_score
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose


class RandomForestRegressor(RegressionMixin, BaseForest):
    """Random forest regressor.

    Averages fully grown trees on bootstraps. Each split is the best among some random features. `y` may have
    several columns. The forest stores training targets for `predict_quantiles`.

    Parameters
    ----------
    n_estimators : int, default=100
        Number of trees.
    max_depth : int or None, default=None
        Maximum depth of a tree. None means no limit.
    max_leaf_nodes : int or None, default=None
        Maximum number of leaves of a tree. The splits of highest gain are kept. None means no limit.
    min_samples_leaf : int, default=1
        Minimum number of training rows in a leaf. A row drawn several times counts once.
    max_features : int, float, {"sqrt", "log2"} or None, default=0.5
        Number of features evaluated at each split. A float is a fraction of all features, and None means all.
        A feature that cannot split the node does not count.
    max_bins : int, default=255
        Maximum number of histogram bins per feature, from 2 to 255. Rows that share every bin cannot be
        separated.
    bootstrap : bool, default=True
        Whether each tree is grown on a Poisson bootstrap of the rows, or of the `groups` given to `fit`. Rows
        are drawn in proportion to their weights.
    subsample : float, default=1.0
        Expected number of draws, as a fraction of the rows. A value below 1 requires a bootstrap.
    oob_score : bool, default=False
        Whether to compute out-of-bag predictions and scores, which also calibrate the model. Requires a
        bootstrap, and cannot be combined with the `time` argument of `fit`.
    categorical_features : "auto", list of str, int or bool, or None, default="auto"
        Columns to treat as categorical, by name, index or mask, besides those of text or categorical type.
    warm_start : bool, default=False
        Whether `fit` keeps the fitted trees and their features, and adds trees up to `n_estimators`. With
        `oob_score=True`, every fit needs the same rows in the same order.
    n_jobs : int or None, default=None
        Number of threads. None and -1 mean every usable CPU. The result does not depend on it.
    random_state : int, RandomState, Generator or None, default=None
        Seed of all random choices. An int makes the fit reproducible.
    verbose : bool, default=False
        Whether to show a progress bar on standard error.

    Attributes
    ----------
    model_ : ForestModel
        The fitted model.
    trees_ : TreeEnsemble
        The nodes and leaf values of the trees.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's fraction of the total split gain in training.
    member_weights_ : ndarray of shape (n_estimators,)
        The weight of each tree in a prediction, which is the same for all.
    targets_ : ndarray of shape (n_samples, n_outputs)
        The training targets that `predict_quantiles` uses. A federated forest has none.
    held_out_predictions_ : ndarray of shape (n_rows,) or (n_rows, n_outputs)
        Each row's mean prediction by the trees that did not draw it; NaN if every tree did. Available only if
        `oob_score=True`.
    oob_prediction_ : ndarray of shape (n_rows,) or (n_rows, n_outputs)
        scikit-learn's name for `held_out_predictions_`. Available only if `oob_score=True`.
    oob_counts_ : ndarray of shape (n_rows,)
        For each row of positive weight, the number of trees that did not draw it. Available only if
        `oob_score=True`.
    oob_score_ : float
        Out-of-bag R², averaged over the outputs. Available only if `oob_score=True`.
    held_out_score_ : HeldOutScore
        Out-of-bag RMSE. Available only if `oob_score=True`.
    schema_ : Schema
        The encoding of the input columns.
    n_features_in_ : int
        Number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. Available only if all are strings.

    References
    ----------
    Breiman (2001). Random forests. Machine Learning 45.

    Meinshausen (2006). Quantile regression forests. Journal of Machine Learning Research 7.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(500, noise=1, random_state=0)
    >>> RandomForestRegressor(random_state=0).fit(X, y).predict_quantiles(X, [0.1, 0.9]).shape
    (500, 2)
    """

    random_thresholds = False

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: int = 1,
        max_features: MaxFeatures = 0.5,
        max_bins: int = 255,
        bootstrap: bool = True,
        subsample: float = 1.0,
        oob_score: bool = False,
        categorical_features: CategoricalFeatures = "auto",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.max_bins = max_bins
        self.bootstrap = bootstrap
        self.subsample = subsample
        self.oob_score = oob_score
        self.categorical_features = categorical_features
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose


class ExtraTreesClassifier(MultiLabelMixin, BaseForest):
    """Extremely randomized trees classifier.

    Averages the class probabilities of fully grown trees, by default on all rows. Each split is the best of
    one random threshold for each of a few random features. Without a bootstrap, weights hardly affect fully
    grown trees. `y` may have several columns.

    Parameters
    ----------
    n_estimators : int, default=100
        Number of trees.
    max_depth : int or None, default=None
        Maximum depth of a tree. None means no limit.
    max_leaf_nodes : int or None, default=None
        Maximum number of leaves of a tree. The splits of highest gain are kept. None means no limit.
    min_samples_leaf : int, default=1
        Minimum number of training rows in a leaf. A row drawn several times counts once.
    max_features : int, float, {"sqrt", "log2"} or None, default="sqrt"
        Number of features evaluated at each split. A float is a fraction of all features, and None means all.
        A feature that cannot split the node does not count.
    max_bins : int, default=255
        Maximum number of histogram bins per feature, from 2 to 255. Rows that share every bin cannot be
        separated.
    bootstrap : bool or "balanced", default=False
        Whether each tree is grown on a Poisson bootstrap of the rows, or of the `groups` given to `fit`. Rows
        are drawn in proportion to their weights. With "balanced", every class expects as many draws as the
        smallest class has rows.
    subsample : float, default=1.0
        Expected number of draws, as a fraction of the rows. A value below 1 requires a bootstrap.
    oob_score : bool, default=False
        Whether to compute out-of-bag predictions and scores, which also calibrate the model. Requires a
        bootstrap, and cannot be combined with the `time` argument of `fit`.
    categorical_features : "auto", list of str, int or bool, or None, default="auto"
        Columns to treat as categorical, by name, index or mask, besides those of text or categorical type.
    class_weight : dict, list of dicts, "balanced" or None, default=None
        Weights by label, which multiply `sample_weight`. "balanced" gives every class the same total weight.
        With several targets, pass one dict per target.
    warm_start : bool, default=False
        Whether `fit` keeps the fitted trees and their features, and adds trees up to `n_estimators`. With
        `oob_score=True`, every fit needs the same rows in the same order.
    n_jobs : int or None, default=None
        Number of threads. None and -1 mean every usable CPU. The result does not depend on it.
    random_state : int, RandomState, Generator or None, default=None
        Seed of all random choices. An int makes the fit reproducible.
    verbose : bool, default=False
        Whether to show a progress bar on standard error.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of them
        The class labels; one array per target if `y` has several columns.
    positive_class_ : label or None
        The class that `decide` set; by default the second of two classes.
    model_ : ForestModel
        The fitted model.
    trees_ : TreeEnsemble
        The nodes and leaf values of the trees.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's fraction of the total split gain in training.
    member_weights_ : ndarray of shape (n_estimators,)
        The weight of each tree in a prediction, which is the same for all.
    held_out_predictions_ : ndarray of shape (n_rows, n_classes)
        Each row's mean prediction by the trees that did not draw it; NaN if every tree did. Available only if
        `oob_score=True`.
    oob_decision_function_ : ndarray of shape (n_rows, n_classes), or a list of them
        `held_out_predictions_` in the layout of `predict_proba`. Available only if `oob_score=True`.
    oob_counts_ : ndarray of shape (n_rows,)
        For each row of positive weight, the number of trees that did not draw it. Available only if
        `oob_score=True`.
    oob_score_ : float
        Out-of-bag accuracy. Available only if `oob_score=True`.
    held_out_score_ : HeldOutScore
        Out-of-bag log loss; RMSE with several targets. Available only if `oob_score=True`.
    schema_ : Schema
        The encoding of the input columns.
    n_features_in_ : int
        Number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. Available only if all are strings.

    References
    ----------
    Geurts, Ernst and Wehenkel (2006). Extremely randomized trees. Machine Learning 63.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> ExtraTreesClassifier(random_state=0).fit(X, y).score(X, y)
    1.0
    """

    _constraints: ClassVar = _CLASSIFIER_CONSTRAINTS
    random_thresholds = True

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: int = 1,
        max_features: MaxFeatures = "sqrt",
        max_bins: int = 255,
        bootstrap: bool | Literal["balanced"] = False,
        subsample: float = 1.0,
        oob_score: bool = False,
        categorical_features: CategoricalFeatures = "auto",
        class_weight: ClassWeight | list[ClassWeight] = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.max_bins = max_bins
        self.bootstrap = bootstrap
        self.subsample = subsample
        self.oob_score = oob_score
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose


class ExtraTreesRegressor(RegressionMixin, BaseForest):
    """Extremely randomized trees regressor.

    Averages fully grown trees, by default on all rows. Each split is the best of one random threshold per
    feature. Without a bootstrap, weights hardly affect fully grown trees. `y` may have several columns. The
    forest stores training targets for `predict_quantiles`.

    Parameters
    ----------
    n_estimators : int, default=100
        Number of trees.
    max_depth : int or None, default=None
        Maximum depth of a tree. None means no limit.
    max_leaf_nodes : int or None, default=None
        Maximum number of leaves of a tree. The splits of highest gain are kept. None means no limit.
    min_samples_leaf : int, default=1
        Minimum number of training rows in a leaf. A row drawn several times counts once.
    max_features : int, float, {"sqrt", "log2"} or None, default=1.0
        Number of features evaluated at each split. A float is a fraction of all features, and None means all.
        A feature that cannot split the node does not count.
    max_bins : int, default=255
        Maximum number of histogram bins per feature, from 2 to 255. Rows that share every bin cannot be
        separated.
    bootstrap : bool, default=False
        Whether each tree is grown on a Poisson bootstrap of the rows, or of the `groups` given to `fit`. Rows
        are drawn in proportion to their weights.
    subsample : float, default=1.0
        Expected number of draws, as a fraction of the rows. A value below 1 requires a bootstrap.
    oob_score : bool, default=False
        Whether to compute out-of-bag predictions and scores, which also calibrate the model. Requires a
        bootstrap, and cannot be combined with the `time` argument of `fit`.
    categorical_features : "auto", list of str, int or bool, or None, default="auto"
        Columns to treat as categorical, by name, index or mask, besides those of text or categorical type.
    warm_start : bool, default=False
        Whether `fit` keeps the fitted trees and their features, and adds trees up to `n_estimators`. With
        `oob_score=True`, every fit needs the same rows in the same order.
    n_jobs : int or None, default=None
        Number of threads. None and -1 mean every usable CPU. The result does not depend on it.
    random_state : int, RandomState, Generator or None, default=None
        Seed of all random choices. An int makes the fit reproducible.
    verbose : bool, default=False
        Whether to show a progress bar on standard error.

    Attributes
    ----------
    model_ : ForestModel
        The fitted model.
    trees_ : TreeEnsemble
        The nodes and leaf values of the trees.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's fraction of the total split gain in training.
    member_weights_ : ndarray of shape (n_estimators,)
        The weight of each tree in a prediction, which is the same for all.
    targets_ : ndarray of shape (n_samples, n_outputs)
        The training targets that `predict_quantiles` uses. A federated forest has none.
    held_out_predictions_ : ndarray of shape (n_rows,) or (n_rows, n_outputs)
        Each row's mean prediction by the trees that did not draw it; NaN if every tree did. Available only if
        `oob_score=True`.
    oob_prediction_ : ndarray of shape (n_rows,) or (n_rows, n_outputs)
        scikit-learn's name for `held_out_predictions_`. Available only if `oob_score=True`.
    oob_counts_ : ndarray of shape (n_rows,)
        For each row of positive weight, the number of trees that did not draw it. Available only if
        `oob_score=True`.
    oob_score_ : float
        Out-of-bag R², averaged over the outputs. Available only if `oob_score=True`.
    held_out_score_ : HeldOutScore
        Out-of-bag RMSE. Available only if `oob_score=True`.
    schema_ : Schema
        The encoding of the input columns.
    n_features_in_ : int
        Number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. Available only if all are strings.

    References
    ----------
    Geurts, Ernst and Wehenkel (2006). Extremely randomized trees. Machine Learning 63.

    Meinshausen (2006). Quantile regression forests. Journal of Machine Learning Research 7.

    Examples
    --------
    >>> ExtraTreesRegressor(random_state=0).fit([[1], [2], [3]], [4, 5, 7]).predict([[3]]).tolist()
    [7.0]
    """

    random_thresholds = True

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: int = 1,
        max_features: MaxFeatures = 1.0,
        max_bins: int = 255,
        bootstrap: bool = False,
        subsample: float = 1.0,
        oob_score: bool = False,
        categorical_features: CategoricalFeatures = "auto",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.max_bins = max_bins
        self.bootstrap = bootstrap
        self.subsample = subsample
        self.oob_score = oob_score
        self.categorical_features = categorical_features
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
