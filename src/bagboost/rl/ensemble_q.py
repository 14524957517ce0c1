"""Bootstrapped Q-learning (Osband et al. 2016), with the ensemble targets of Maxmin and double Q-learning."""

from typing import ClassVar, Literal

import numpy as np

from bagboost.estimators.base.param_validation import AUTO, FRACTION, make_real_range, make_string_options
from bagboost.meta.aggregation.voting_rules import combine_predictions
from bagboost.rl.episodes import Step
from bagboost.rl.tabular import TabularAgent
from bagboost.typing import RandomState


class EnsembleQLearning(TabularAgent):
    """An ensemble of randomly initialized Q-tables, each updated on a random fraction of the steps.

    One table, drawn at random, chooses the actions of a whole episode. This explores more deeply than
    independent random actions do.

    Parameters
    ----------
    n_estimators : int, default=10
        Number of Q-tables.
    target : {"own", "mean", "min", "double"}, default="own"
        How the next state is valued: by the table that is updated; by the mean or the minimum of all tables;
        or by the other tables, at the action that the updated one prefers.
    rule : {"mean", "hard"}, default="mean"
        Whether the final policy follows the mean Q-value or the majority vote.
    subsample : float, default=0.5
        Probability that a table is updated on a step.
    prior_scale : float or "auto", default="auto"
        Upper bound of the uniform initial values. "auto" is the magnitude of the first reward, at most 1.
    discount : float, default=0.95
        Discount factor of future rewards.
    learning_rate : float, default=0.5
        Step size of an update.
    exploration : float, default=0.05
        Probability of a random action in training.
    random_state : int, Generator or None, default=None
        Seed of the agent and of the environment.

    Attributes
    ----------
    q_values_ : ndarray of shape (n_states, n_estimators, n_actions)
        The Q-tables.
    policy_ : ndarray of shape (n_states,)
        Action for each state.
    returns_ : ndarray of shape (n_episodes,)
        Return of each complete training episode.

    References
    ----------
    I. Osband, C. Blundell, A. Pritzel and B. Van Roy, "Deep exploration via bootstrapped DQN", 2016.

    Examples
    --------
    >>> import gymnasium as gym
    >>> EnsembleQLearning(random_state=0).fit(gym.make("CliffWalking-v1"), 20_000).act(36)
    0
    """

    _constraints: ClassVar = TabularAgent._constraints | {
        "target": make_string_options("own", "mean", "min", "double"),
        "rule": make_string_options("mean", "hard"),
        "subsample": FRACTION,
        "prior_scale": make_real_range(0) | AUTO,
    }

    def __init__(
        self,
        n_estimators: int = 10,
        *,
        target: Literal["own", "mean", "min", "double"] = "own",
        rule: Literal["mean", "hard"] = "mean",
        subsample: float = 0.5,
        prior_scale: float | Literal["auto"] = "auto",
        discount: float = 0.95,
        learning_rate: float = 0.5,
        exploration: float = 0.05,
        random_state: RandomState = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.target = target
        self.rule = rule
        self.subsample = subsample
        self.prior_scale = prior_scale
        self.discount = discount
        self.learning_rate = learning_rate
        self.exploration = exploration
        self.random_state = random_state

    def _initialize_tables(self, n_states: int, n_actions: int, rng: np.random.Generator) -> None:
        if self.target == "double" and self.n_estimators < 2:
            raise ValueError(f"target='double' requires n_estimators >= 2; got {self.n_estimators}.")
        self._needs_prior_scale = self.prior_scale == "auto"
        self.q_values_ = rng.random((n_states, self.n_estimators, n_actions))
        if not self._needs_prior_scale:
            self.q_values_ *= float(self.prior_scale)
        self._acting_index = int(rng.integers(self.n_estimators))

    def _choose_action(self, state: int, rng: np.random.Generator) -> int:
        q_values = self.q_values_[state, self._acting_index]
        is_candidate = (q_values == q_values.max()) | (rng.random() < self.exploration)
        priorities = 1 + rng.random(len(q_values))
        return int(np.where(is_candidate, priorities, 0).argmax())

    def _update_tables(self, step: Step, rng: np.random.Generator) -> None:
        if self._needs_prior_scale and step.reward:
            # Initial values far above the rewards would dominate them, while smaller ones do little harm.
            # The tables are still linear in the initial values, so this equals starting at this scale.
            self.q_values_ *= min(1.0, abs(step.reward))
            self._needs_prior_scale = False
        future_value: np.ndarray | float = 0.0
        if not step.terminated:
            future_value = self.discount * self._estimate_state_value(self.q_values_[step.next_observation])
        is_updated = rng.random(self.n_estimators) < self.subsample
        q_values = self.q_values_[step.observation, :, step.action]
        q_values += np.where(is_updated, self.learning_rate, 0.0) * (step.reward + future_value - q_values)
        if step.ends_episode:
            self._acting_index = int(rng.integers(self.n_estimators))

    def _estimate_state_value(self, q_values: np.ndarray) -> np.ndarray | float:
        """Return the value of a state with `q_values[estimator, action]`, per estimator or for all."""
        if self.target == "own":
            return q_values.max(axis=1)
        if self.target == "double":
            best_actions = q_values.argmax(axis=1)
            return (q_values.sum(axis=0)[best_actions] - q_values.max(axis=1)) / (len(q_values) - 1)
        combined = q_values.mean(axis=0) if self.target == "mean" else q_values.min(axis=0)
        return combined.max()

    def _score_actions(self, state: int) -> np.ndarray:
        return combine_predictions(self.q_values_[state][:, None], self.rule, is_classification=False)[0]
