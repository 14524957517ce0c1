"""The training loop of the tabular ensembles, whose learners all observe one trajectory."""

import math
from itertools import islice
from typing import ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from bagboost.estimators.base.param_validation import FRACTION, ParameterConstraint, check_parameters
from bagboost.rl.episodes import RL_CONSTRAINTS, Step, get_max_episode_steps, iterate_steps
from bagboost.rl.spaces import (
    Environment,
    Observation,
    compute_state_index,
    get_action_range,
    get_state_ranges,
)
from bagboost.typing import RandomState


class TabularAgent(BaseEstimator):
    """Base class of the tabular agents. Its hooks receive states and actions as indices from 0."""

    _constraints: ClassVar[dict[str, ParameterConstraint]] = RL_CONSTRAINTS | {"learning_rate": FRACTION}
    random_state: RandomState

    def fit(self, env: Environment, n_steps: int = 20_000) -> Self:
        """Learn a policy from scratch by acting in an environment.

        Parameters
        ----------
        env : gymnasium.Env
            An environment with `Discrete` actions, and `Discrete`, `MultiDiscrete` or `Tuple` observations.
        n_steps : int, default=20000
            Number of environment steps.

        Returns
        -------
        self
            The fitted agent.
        """
        check_parameters(type(self).__name__, self.get_params() | {"n_steps": n_steps}, self._constraints)
        actions = get_action_range(env)
        state_ranges = get_state_ranges(env.observation_space)
        n_states = math.prod(map(len, state_ranges))
        rng = np.random.default_rng(self.random_state)
        self._initialize_tables(n_states, len(actions), rng)
        self.actions_ = actions
        self.states_ = state_ranges
        trajectory = iterate_steps(
            env,
            lambda state: actions[self._choose_action(state, rng)],
            rng,
            get_max_episode_steps(env),
            lambda observation: compute_state_index(observation, state_ranges),
        )
        returns = [0.0]
        for step in islice(trajectory, n_steps):
            self._update_tables(step._replace(action=step.action - actions.start), rng)
            returns[-1] += step.reward
            if step.ends_episode:
                returns.append(0.0)
        self.returns_ = np.array(returns[:-1])
        self.policy_ = np.array([actions[self._score_actions(state).argmax()] for state in range(n_states)])
        return self

    def act(self, observation: Observation) -> int:
        """Choose the best action, without exploration.

        Parameters
        ----------
        observation : object
            An observation of the environment.

        Returns
        -------
        int
            The action.
        """
        if "policy_" not in vars(self):  # check_is_fitted is slower than the lookup below
            check_is_fitted(self, "policy_")
        return int(self.policy_[compute_state_index(observation, self.states_)])

    def _initialize_tables(self, n_states: int, n_actions: int, rng: np.random.Generator) -> None:
        raise NotImplementedError

    def _choose_action(self, state: int, rng: np.random.Generator) -> int:
        """Return the action to take in training."""
        raise NotImplementedError

    def _update_tables(self, step: Step, rng: np.random.Generator) -> None:
        raise NotImplementedError

    def _score_actions(self, state: int) -> np.ndarray:
        """Return a score per action; the final policy takes the highest."""
        raise NotImplementedError
