"""Training objectives and link functions.

To add an objective, subclass `Objective` in a new module, decorate it with `register_objective`, and import
the module here. Its `name` is then a valid `loss` for the boosting estimators, the command line and
federated training.
"""

from bagboost.objectives.base import Objective, ObjectiveParams, TargetScaler, check_objective_targets
from bagboost.objectives.custom import CustomObjective, GradientFunction
from bagboost.objectives.huber import HuberObjective
from bagboost.objectives.line_search import LineSearch
from bagboost.objectives.links import LINKS, Link, ScaledLink, make_vote_link
from bagboost.objectives.log_loss import LogLossObjective
from bagboost.objectives.quantile import AbsoluteErrorObjective, QuantileObjective
from bagboost.objectives.registry import (
    get_objective,
    get_objective_classes,
    list_objective_names,
    register_objective,
)
from bagboost.objectives.squared_error import SquaredErrorObjective
from bagboost.objectives.tweedie import GammaObjective, PoissonObjective, TweedieObjective

__all__ = [
    "LINKS",
    "AbsoluteErrorObjective",
    "CustomObjective",
    "GammaObjective",
    "GradientFunction",
    "HuberObjective",
    "LineSearch",
    "Link",
    "LogLossObjective",
    "Objective",
    "ObjectiveParams",
    "PoissonObjective",
    "QuantileObjective",
    "ScaledLink",
    "SquaredErrorObjective",
    "TargetScaler",
    "TweedieObjective",
    "check_objective_targets",
    "get_objective",
    "get_objective_classes",
    "list_objective_names",
    "make_vote_link",
    "register_objective",
]
