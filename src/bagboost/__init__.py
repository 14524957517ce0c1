"""Ensemble learning for tables: every method on one fast tree engine."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bagboost.compression.distillation import distill as distill
    from bagboost.compression.pruning import prune as prune
    from bagboost.diagnostics.explanation.explain import explain as explain
    from bagboost.diagnostics.fit_diagnosis.diagnose import diagnose as diagnose
    from bagboost.diagnostics.page import report as report
    from bagboost.estimators.boosting.bagboost import BagBoostClassifier as BagBoostClassifier
    from bagboost.estimators.boosting.bagboost import BagBoostRegressor as BagBoostRegressor
    from bagboost.estimators.boosting.gradient_boosting import (
        GradientBoostingClassifier as GradientBoostingClassifier,
    )
    from bagboost.estimators.boosting.gradient_boosting import (
        GradientBoostingRegressor as GradientBoostingRegressor,
    )
    from bagboost.estimators.classic.adaboost import AdaBoostClassifier as AdaBoostClassifier
    from bagboost.estimators.classic.adaboost import AdaBoostRegressor as AdaBoostRegressor
    from bagboost.estimators.classic.bagging import BaggingClassifier as BaggingClassifier
    from bagboost.estimators.classic.bagging import BaggingRegressor as BaggingRegressor
    from bagboost.estimators.classic.brownboost import BrownBoostClassifier as BrownBoostClassifier
    from bagboost.estimators.classic.cbb import CBBClassifier as CBBClassifier
    from bagboost.estimators.classic.cbb import CBBRegressor as CBBRegressor
    from bagboost.estimators.classic.decorate import DecorateClassifier as DecorateClassifier
    from bagboost.estimators.classic.multiboost import MultiBoostClassifier as MultiBoostClassifier
    from bagboost.estimators.classic.rotation_forest import (
        RotationForestClassifier as RotationForestClassifier,
    )
    from bagboost.estimators.classic.rotation_forest import RotationForestRegressor as RotationForestRegressor
    from bagboost.estimators.classic.stagewise import (
        StagewiseBoostingClassifier as StagewiseBoostingClassifier,
    )
    from bagboost.estimators.classic.stagewise import StagewiseBoostingRegressor as StagewiseBoostingRegressor
    from bagboost.estimators.combiners.auto_ensemble import AutoEnsembleClassifier as AutoEnsembleClassifier
    from bagboost.estimators.combiners.auto_ensemble import AutoEnsembleRegressor as AutoEnsembleRegressor
    from bagboost.estimators.combiners.bayesian_averaging import (
        BayesianAveragingClassifier as BayesianAveragingClassifier,
    )
    from bagboost.estimators.combiners.bayesian_averaging import (
        BayesianAveragingRegressor as BayesianAveragingRegressor,
    )
    from bagboost.estimators.combiners.bucket_of_models import (
        BucketOfModelsClassifier as BucketOfModelsClassifier,
    )
    from bagboost.estimators.combiners.bucket_of_models import (
        BucketOfModelsRegressor as BucketOfModelsRegressor,
    )
    from bagboost.estimators.combiners.cascade import CascadeClassifier as CascadeClassifier
    from bagboost.estimators.combiners.ensemble_selection import (
        EnsembleSelectionClassifier as EnsembleSelectionClassifier,
    )
    from bagboost.estimators.combiners.ensemble_selection import (
        EnsembleSelectionRegressor as EnsembleSelectionRegressor,
    )
    from bagboost.estimators.combiners.mixture_of_experts import (
        MixtureOfExpertsClassifier as MixtureOfExpertsClassifier,
    )
    from bagboost.estimators.combiners.mixture_of_experts import (
        MixtureOfExpertsRegressor as MixtureOfExpertsRegressor,
    )
    from bagboost.estimators.combiners.stacking import StackingClassifier as StackingClassifier
    from bagboost.estimators.combiners.stacking import StackingRegressor as StackingRegressor
    from bagboost.estimators.combiners.voting import VotingClassifier as VotingClassifier
    from bagboost.estimators.combiners.voting import VotingRegressor as VotingRegressor
    from bagboost.estimators.forest.decision_tree import DecisionTreeClassifier as DecisionTreeClassifier
    from bagboost.estimators.forest.decision_tree import DecisionTreeRegressor as DecisionTreeRegressor
    from bagboost.estimators.forest.random_forest import ExtraTreesClassifier as ExtraTreesClassifier
    from bagboost.estimators.forest.random_forest import ExtraTreesRegressor as ExtraTreesRegressor
    from bagboost.estimators.forest.random_forest import RandomForestClassifier as RandomForestClassifier
    from bagboost.estimators.forest.random_forest import RandomForestRegressor as RandomForestRegressor
    from bagboost.io.read_table import read_table as read_table
    from bagboost.persistence.importers.from_model import from_model as from_model
    from bagboost.persistence.model_file import load as load
    from bagboost.persistence.model_file import save as save
    from bagboost.persistence.onnx.export import to_onnx as to_onnx

__version__ = "0.2.0.dev0"

# Modules load on first use, so that `bagboost --help` does not wait for Numba and scikit-learn.
_EXPORTS = {
    "diagnostics.explanation.explain": ["explain"],
    "diagnostics.page": ["report"],
    "diagnostics.fit_diagnosis.diagnose": ["diagnose"],
    "persistence.importers.from_model": ["from_model"],
    "persistence.model_file": ["load", "save"],
    "persistence.onnx.export": ["to_onnx"],
    "io.read_table": ["read_table"],
    "estimators.classic.adaboost": ["AdaBoostClassifier", "AdaBoostRegressor"],
    "estimators.classic.bagging": ["BaggingClassifier", "BaggingRegressor"],
    "estimators.classic.brownboost": ["BrownBoostClassifier"],
    "estimators.classic.cbb": ["CBBClassifier", "CBBRegressor"],
    "estimators.classic.decorate": ["DecorateClassifier"],
    "estimators.classic.multiboost": ["MultiBoostClassifier"],
    "estimators.classic.rotation_forest": ["RotationForestClassifier", "RotationForestRegressor"],
    "estimators.classic.stagewise": ["StagewiseBoostingClassifier", "StagewiseBoostingRegressor"],
    "estimators.boosting.bagboost": ["BagBoostClassifier", "BagBoostRegressor"],
    "estimators.forest.decision_tree": ["DecisionTreeClassifier", "DecisionTreeRegressor"],
    "estimators.forest.random_forest": [
        "ExtraTreesClassifier",
        "ExtraTreesRegressor",
        "RandomForestClassifier",
        "RandomForestRegressor",
    ],
    "estimators.boosting.gradient_boosting": ["GradientBoostingClassifier", "GradientBoostingRegressor"],
    "estimators.combiners.auto_ensemble": ["AutoEnsembleClassifier", "AutoEnsembleRegressor"],
    "estimators.combiners.bayesian_averaging": ["BayesianAveragingClassifier", "BayesianAveragingRegressor"],
    "estimators.combiners.bucket_of_models": ["BucketOfModelsClassifier", "BucketOfModelsRegressor"],
    "estimators.combiners.cascade": ["CascadeClassifier"],
    "compression.distillation": ["distill"],
    "estimators.combiners.ensemble_selection": ["EnsembleSelectionClassifier", "EnsembleSelectionRegressor"],
    "estimators.combiners.mixture_of_experts": ["MixtureOfExpertsClassifier", "MixtureOfExpertsRegressor"],
    "compression.pruning": ["prune"],
    "estimators.combiners.stacking": ["StackingClassifier", "StackingRegressor"],
    "estimators.combiners.voting": ["VotingClassifier", "VotingRegressor"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULES)
_SUBPACKAGES = ("dask", "diagnostics", "federated", "graph", "llm", "neural", "online", "rl")


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"bagboost.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'bagboost' has no attribute {name!r}")
    return getattr(import_module(f"bagboost.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
