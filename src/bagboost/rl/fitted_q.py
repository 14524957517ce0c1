"""Fitted Q-iteration with extremely randomized trees (Ernst, Geurts and Wehenkel 2005)."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from bagboost.engine.numeric.random import derive_seed
from bagboost.estimators.base.param_validation import check_parameters, make_integer_range
from bagboost.estimators.forest.random_forest import ExtraTreesRegressor
from bagboost.meta.base_learners.cloning import clone_with_seed
from bagboost.random_state import draw_external_seed
from bagboost.rl.episodes import RL_CONSTRAINTS, Transitions
from bagboost.rl.spaces import Observation, flatten_observation
from bagboost.typing import EstimatorLike, RandomState

_CONSTRAINTS = RL_CONSTRAINTS | {"n_iterations": make_integer_range(1)}


class FittedQIteration(BaseEstimator):
    """Offline Q-learning from a fixed batch of transitions, with one regressor per action.

    Parameters
    ----------
    estimator : regressor or None, default=None
        Model of the Q-values, refitted in every iteration. None is 50 extra trees with two rows per leaf.
    policy_estimator : regressor or None, default=None
        If given, it chooses the actions. It is fitted to each step's advantage, averaged over the second
        half of the iterations, which cancels the noise of their random trees.
    n_iterations : int, default=50
        Number of Bellman updates.
    discount : float, default=0.95
        Discount factor of future rewards.
    random_state : int, Generator or None, default=None
        Seed of the regressors.

    Attributes
    ----------
    actions_ : ndarray of shape (n_actions,)
        The distinct actions in the batch.
    estimators_ : list of regressors
        The Q-function of each action.
    policy_estimators_ : list of regressors
        The regressors that `act` maximizes.
    changes_ : ndarray of shape (n_iterations,)
        Mean absolute change of the next states' values in each iteration.

    References
    ----------
    D. Ernst, P. Geurts and L. Wehenkel, "Tree-based batch mode reinforcement learning", 2005.

    Examples
    --------
    >>> import gymnasium as gym
    >>> from bagboost.rl import collect
    >>> transitions = collect(gym.make("FrozenLake-v1", is_slippery=False), 3000, random_state=0)
    >>> FittedQIteration(n_iterations=8, random_state=0).fit(transitions).act(14)
    2
    """

    def __init__(
        self,
        estimator: EstimatorLike | None = None,
        *,
        policy_estimator: EstimatorLike | None = None,
        n_iterations: int = 50,
        discount: float = 0.95,
        random_state: RandomState = None,
    ) -> None:
        self.estimator = estimator
        self.policy_estimator = policy_estimator
        self.n_iterations = n_iterations
        self.discount = discount
        self.random_state = random_state

    def fit(self, transitions: Transitions) -> Self:
        """Learn the Q-function, starting from zero.

        Parameters
        ----------
        transitions : Transitions
            The steps to learn from, such as those of `collect`.

        Returns
        -------
        self
            The fitted agent.
        """
        check_parameters(type(self).__name__, self.get_params(deep=False), _CONSTRAINTS)
        transitions = _validate_transitions(transitions)
        estimator = ExtraTreesRegressor(50, min_samples_leaf=2) if self.estimator is None else self.estimator
        seed = draw_external_seed(self.random_state)
        rewards = transitions.rewards
        next_values = np.zeros(len(rewards))
        advantages = np.zeros(len(rewards))
        averaged_iterations = range(self.n_iterations // 2, self.n_iterations)
        changes = []
        for iteration in range(self.n_iterations):
            targets = rewards + self.discount * next_values
            q_estimators = _fit_per_action(estimator, transitions, targets, derive_seed(seed, iteration))
            previous_values = next_values
            next_q_values = _predict_per_action(q_estimators, transitions.next_observations)
            next_values = np.where(transitions.terminated, 0, next_q_values.max(axis=1))
            changes.append(np.abs(next_values - previous_values).mean())
            if self.policy_estimator is not None and iteration in averaged_iterations:
                values = _predict_per_action(q_estimators, transitions.observations).max(axis=1)
                advantages += (rewards + self.discount * next_values - values) / len(averaged_iterations)
        policy_estimators = q_estimators
        if self.policy_estimator is not None:
            policy_seed = derive_seed(seed, self.n_iterations)
            policy_estimators = _fit_per_action(self.policy_estimator, transitions, advantages, policy_seed)
        self.actions_ = np.unique(transitions.actions)
        self.estimators_ = q_estimators
        self.policy_estimators_ = policy_estimators
        self.changes_ = np.array(changes)
        return self

    def q_values(self, observations: Iterable[Observation]) -> np.ndarray:
        """Predict the value of every action.

        Parameters
        ----------
        observations : iterable
            Observations of the environment.

        Returns
        -------
        ndarray of shape (n_observations, n_actions)
            Q-values, in the order of `actions_`.
        """
        check_is_fitted(self)
        features = np.array([flatten_observation(observation) for observation in observations])
        return _predict_per_action(self.estimators_, features)

    def act(self, observation: Observation) -> int:
        """Choose the action with the highest value or, with a `policy_estimator`, advantage.

        Parameters
        ----------
        observation : object
            An observation of the environment.

        Returns
        -------
        int
            The action.
        """
        check_is_fitted(self)
        scores = _predict_per_action(self.policy_estimators_, flatten_observation(observation)[None])
        return self.actions_[scores.argmax()].item()


def _fit_per_action(
    estimator: "EstimatorLike | ExtraTreesRegressor", transitions: Transitions, targets: np.ndarray, seed: int
) -> list[EstimatorLike]:
    """Fit a clone to the rows of each action. With one seed, more noise cancels when actions are compared."""
    estimators = []
    for action in np.unique(transitions.actions):
        rows = transitions.actions == action
        estimators.append(clone_with_seed(estimator, seed).fit(transitions.observations[rows], targets[rows]))
    return estimators


def _predict_per_action(estimators: list[EstimatorLike], features: np.ndarray) -> np.ndarray:
    return np.column_stack([estimator.predict(features) for estimator in estimators])


def _validate_transitions(transitions: object) -> Transitions:
    """Return `transitions` as arrays, with flattened observations."""
    if not isinstance(transitions, tuple | list) or len(transitions) != len(Transitions._fields):
        raise TypeError(
            f"transitions must hold {', '.join(Transitions._fields)}; create them with collect(env, n_steps)."
        )
    arrays = Transitions(*map(np.asarray, transitions))
    n_steps = arrays.rewards.size
    for name, array in arrays._asdict().items():
        if not n_steps or array.shape[:1] != (n_steps,) or (array.ndim > 1 and "observations" not in name):
            raise ValueError(f"{name} must have one entry for each of {n_steps} steps; got {array.shape}.")
    is_finite = np.isfinite(arrays.rewards)
    if not is_finite.all():
        row = is_finite.argmin()
        raise ValueError(f"rewards contains {arrays.rewards[row]} in row {row}; drop that step.")
    if arrays.actions.dtype.kind == "f" and (arrays.actions % 1 != 0).any():
        raise ValueError("actions contains fractions; encode discrete actions as integers.")
    return arrays._replace(
        observations=arrays.observations.reshape(n_steps, -1),
        next_observations=arrays.next_observations.reshape(n_steps, -1),
        terminated=arrays.terminated.astype(bool),
    )
