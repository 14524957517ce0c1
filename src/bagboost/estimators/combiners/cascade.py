"""A cascade of classifiers."""

from collections.abc import Sequence
from typing import ClassVar, Literal, cast

import numpy as np

from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.param_validation import (
    NONE,
    ParameterConstraint,
    make_real_range,
    make_string_options,
)
from bagboost.estimators.combiners.base import (
    COMBINER_CONSTRAINTS,
    BaseHeterogeneousEnsemble,
    MetricLike,
)
from bagboost.estimators.combiners.named_estimators import (
    EstimatorPairs,
)
from bagboost.estimators.combiners.portfolio import make_default_stages
from bagboost.meta.aggregation.aggregators import CascadeAggregator
from bagboost.meta.combining.cascade import CascadeTrainer
from bagboost.meta.combining.trainer import CombinerParams
from bagboost.meta.model_selection.cv import CrossValidation
from bagboost.parallel.fit_context import FitContext
from bagboost.typing import CategoricalFeatures, RandomState, TableLike

_THRESHOLD = make_real_range(0)
_THRESHOLD_LIST = ParameterConstraint(
    lambda value: isinstance(value, list | tuple | np.ndarray) and all(map(_THRESHOLD.accepts, value)),
    "a list of them",
)


class CascadeClassifier(ClassificationMixin, BaseHeterogeneousEnsemble):
    """Run classifiers from the fastest to the slowest, each only on the rows that are still undecided.

    A stage answers a row if its highest probability reaches the stage's threshold, and otherwise defers the
    row to the next stage. The last stage answers all remaining rows.

    Parameters
    ----------
    estimators : list of (str, estimator), default=None
        The named stages, from the fastest to the slowest. All but the last need `predict_proba`. "drop" in
        place of an estimator removes it, and `FrozenEstimator` prevents refitting it. None means 40 rounds of
        gradient boosting, then BagBoost.
    thresholds : float or array-like of shape (len(estimators) - 1,), default=None
        The threshold of every stage but the last. None selects them on out-of-fold predictions by
        `tolerance`, which fits each stage `cv + 1` times.
    tolerance : float, default=0.005
        The accuracy that the selected thresholds may lose against the last stage, at 95% confidence.
    train_on : {"all", "deferred"}, default="all"
        "deferred" trains each stage on the rows that the earlier stages deferred or misclassified, or on all
        rows if fewer than 50 or only one class remain. It requires `thresholds`.
    cv : int, splitter or iterable, default=5
        Number of folds, a scikit-learn splitter, or pairs of training and validation row indices. With a
        number, the folds respect `groups` and `time`, and a base estimator that stores its own held-out
        predictions is fitted only once.
    metric : {"log_loss", "brier", "accuracy", "balanced_accuracy", "roc_auc"} or callable, default="accuracy"
        The metric of `held_out_score_` and `leaderboard_`. It is reported as a loss. A callable takes (y,
        probabilities), and `sample_weight` if there are weights, and returns a loss. None means "log_loss".
    unseen_rows : bool, default=False
        Asserts that no `FrozenEstimator` in `estimators` was fitted on the rows passed to `fit`, so that it
        can be scored on them.
    categorical_features : "auto", list of str or int, boolean mask or None, default="auto"
        The categorical columns, for the default base estimators. "auto" infers them from the column types.
    n_jobs : int, default=None
        Number of concurrent fits, on threads unless `joblib.parallel_config` selects another backend. None
        and -1 mean all CPUs.
    random_state : int, RandomState or Generator, default=None
        Seeds the folds, and each base estimator whose own seed is None.
    verbose : bool, default=False
        Whether to show a progress bar on standard error.

    Attributes
    ----------
    thresholds_ : ndarray of shape (len(estimators_) - 1,)
        The threshold of every stage but the last.
    reach_ : ndarray of shape (len(estimators_),)
        The fraction of the held-out rows that reached each stage.
    estimators_ : list of estimators
        The base estimators that predictions use, fitted on all rows. They know the classes as 0, 1, ...
    named_estimators_ : Bunch
        `estimators_` by name.
    member_weights_ : ndarray of shape (len(estimators_),)
        The fraction of the held-out rows that each stage answered.
    held_out_predictions_ : ndarray of shape (n_rows, n_classes)
        Each training row's prediction by an ensemble that was fitted without it; NaN for a row that was never
        held out.
    held_out_score_ : HeldOutScore
        The loss of `held_out_predictions_`, and that of a constant baseline.
    leaderboard_ : Leaderboard
        The held-out loss, with a 95% interval, and the cost of the ensemble and of every base estimator.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names. Defined only if all of them are strings.

    References
    ----------
    E. Alpaydin and C. Kaynak, "Cascading classifiers", Kybernetika, 1998.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    >>> from bagboost import RandomForestClassifier
    >>> stages = [("linear", LinearDiscriminantAnalysis()), ("forest", RandomForestClassifier(30))]
    >>> model = CascadeClassifier(stages, random_state=0).fit(*load_breast_cancer(return_X_y=True))
    >>> float(model.reach_[1]) < 0.5
    True
    """

    _constraints: ClassVar = {
        **COMBINER_CONSTRAINTS,
        "thresholds": _THRESHOLD | _THRESHOLD_LIST | NONE,
        "tolerance": make_real_range(0, 1),
        "train_on": make_string_options("all", "deferred"),
    }

    def __init__(
        self,
        estimators: EstimatorPairs | None = None,
        *,
        thresholds: float | Sequence[float] | np.ndarray | None = None,
        tolerance: float = 0.005,
        train_on: Literal["all", "deferred"] = "all",
        cv: CrossValidation = 5,
        metric: MetricLike = "accuracy",
        unseen_rows: bool = False,
        categorical_features: CategoricalFeatures = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.estimators = estimators
        self.thresholds = thresholds
        self.tolerance = tolerance
        self.train_on = train_on
        self.cv = cv
        self.metric = metric
        self.unseen_rows = unseen_rows
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _make_default_estimators(self) -> EstimatorPairs:
        return make_default_stages(self._estimator_factory)

    def _create_trainer(self, params: CombinerParams, context: FitContext) -> CascadeTrainer:
        trains_on_deferred_rows = self.train_on == "deferred"
        if trains_on_deferred_rows and self.thresholds is None:
            raise ValueError(
                "train_on='deferred' needs thresholds, which determine the deferred rows; got None."
            )
        return CascadeTrainer(
            params, context, self._parse_thresholds(), self.tolerance, trains_on_deferred_rows
        )

    def _parse_thresholds(self) -> dict[str, float] | None:
        """Return `thresholds` by stage name."""
        if self.thresholds is None:
            return None
        names = self._resolve_estimators().names[:-1]
        thresholds = np.asarray(self.thresholds, np.float64)
        if thresholds.ndim and len(thresholds) != len(names):
            raise ValueError(
                f"thresholds must be one number, or one for each of the {len(names)} stage(s) before the "
                f"last; got {self.thresholds!r}."
            )
        return dict(zip(names, np.broadcast_to(thresholds, len(names)).tolist(), strict=True))

    @property
    def _aggregator(self) -> CascadeAggregator:
        return cast(CascadeAggregator, self.model_.aggregator)

    @property
    def thresholds_(self) -> np.ndarray:
        """The threshold of every stage but the last."""
        return self._aggregator.thresholds

    @property
    def reach_(self) -> np.ndarray:
        """The fraction of the held-out rows that reached each stage."""
        return self._aggregator.evaluated_fractions

    def answering_stage(self, X: TableLike) -> np.ndarray:
        """Return the stage that answers each row.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to predict.

        Returns
        -------
        stage_indices : ndarray of shape (n_rows,)
            Indices into `estimators_`.
        """
        inputs = self.prepare_features(X)
        _, stage_indices = self._aggregator.run_stages(self.model_.predictors, inputs)
        return stage_indices
