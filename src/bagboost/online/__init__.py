"""Classifiers that learn from a stream, one batch at a time."""

from bagboost.online.bagging import OnlineBaggingClassifier
from bagboost.online.boosting import OnlineBoostingClassifier
from bagboost.online.feature_selection import OnlineFeatureSelectionClassifier
from bagboost.online.hoeffding.estimator import HoeffdingTreeClassifier
from bagboost.online.prequential import StreamScore, evaluate_stream

__all__ = [
    "HoeffdingTreeClassifier",
    "OnlineBaggingClassifier",
    "OnlineBoostingClassifier",
    "OnlineFeatureSelectionClassifier",
    "StreamScore",
    "evaluate_stream",
]
