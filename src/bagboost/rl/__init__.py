"""Ensembles of reinforcement learning agents for Gymnasium environments."""

from bagboost.rl.ensemble_q import EnsembleQLearning
from bagboost.rl.episodes import Transitions, collect, evaluate_policy
from bagboost.rl.fitted_q import FittedQIteration
from bagboost.rl.voting import PolicyVoting, preferences

__all__ = [
    "EnsembleQLearning",
    "FittedQIteration",
    "PolicyVoting",
    "Transitions",
    "collect",
    "evaluate_policy",
    "preferences",
]
