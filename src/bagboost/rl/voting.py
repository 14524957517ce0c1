"""Different tabular learners that vote on each action (Wiering and van Hasselt 2008)."""

from collections.abc import Sequence
from typing import ClassVar, Literal, TypeAlias

import numpy as np
import numpy.typing as npt

from bagboost.estimators.base.param_validation import (
    ParameterConstraint,
    check_parameters,
    make_real_range,
    make_string_options,
)
from bagboost.rl.episodes import Step
from bagboost.rl.tabular import TabularAgent
from bagboost.typing import RandomState

VotingRule: TypeAlias = Literal["majority", "rank", "product", "sum"]

LEARNERS = ("q_learning", "sarsa", "qv", "actor_critic", "acla")
_RULE_CONSTRAINT = make_string_options("majority", "rank", "product", "sum")
_POSITIVE = make_real_range(0, open_below=True)
_MIN_LOGIT = -60  # keeps the product of confident policies above 0 for some action
_MIN_PREFERENCE = 1e-300
_TIE_BREAK_WEIGHT = 1e-9


def preferences(policies: npt.ArrayLike, rule: VotingRule) -> np.ndarray:
    """Combine the action probabilities of several policies.

    Actions that are tied in a policy split its vote or their ranks equally.

    Parameters
    ----------
    policies : array-like of shape (n_policies, n_actions)
        Probability of each action under each policy.
    rule : {"majority", "rank", "product", "sum"}
        The preference for an action is the number of policies that rank it first, the sum of its ranks, or
        the product or the sum of its probabilities.

    Returns
    -------
    ndarray of shape (n_actions,)
        The preference for each action.

    Examples
    --------
    >>> preferences([[0.4, 0.35, 0.25], [0.4, 0.35, 0.25], [0.01, 0.3, 0.69]], "rank").tolist()
    [7.0, 6.0, 5.0]
    """
    probabilities = np.asarray(policies, np.float64)
    if rule == "majority":
        is_best = probabilities == probabilities.max(axis=1, keepdims=True)
        return (is_best / is_best.sum(axis=1, keepdims=True)).sum(axis=0)
    if rule == "rank":
        n_policies, n_actions = probabilities.shape
        net_wins = np.sign(probabilities[:, :, None] - probabilities[:, None, :]).sum(axis=(0, 2))
        return (net_wins + n_policies * (n_actions + 1)) / 2
    if rule not in ("product", "sum"):
        check_parameters("preferences", {"rule": rule}, {"rule": _RULE_CONSTRAINT})
    return probabilities.prod(axis=0) if rule == "product" else probabilities.sum(axis=0)


def _is_learner_list(names: object) -> bool:
    return isinstance(names, list | tuple) and len(names) > 0 and all(name in LEARNERS for name in names)


class PolicyVoting(TabularAgent):
    """Different tabular learners that choose each action together and all learn from its outcome.

    Parameters
    ----------
    learners : sequence of str, default=("q_learning", "sarsa", "qv", "actor_critic", "acla")
        The learning algorithms.
    rule : {"majority", "rank", "product", "sum"}, default="rank"
        How the learners' action probabilities are combined; see `preferences`.
    discount : float, default=0.95
        Discount factor of future rewards.
    learning_rate : float, default=0.2
        Step size of an update.
    temperature : float, default=1.0
        Temperature of the distribution over the combined preferences that training samples from.
    member_temperature : float, default=1.0
        Temperature of the softmax that converts a learner's values to probabilities.
    exploration : float, default=0.1
        Probability of a uniformly random action in training.
    random_state : int, Generator or None, default=None
        Seed of the agent and of the environment.

    Attributes
    ----------
    values_ : ndarray of shape (n_states, n_learners, n_actions)
        Action values of each learner.
    policy_ : ndarray of shape (n_states,)
        Action for each state.
    returns_ : ndarray of shape (n_episodes,)
        Return of each complete training episode.

    References
    ----------
    M. A. Wiering and H. van Hasselt, "Ensemble algorithms in reinforcement learning", 2008.

    Examples
    --------
    >>> import gymnasium as gym
    >>> env = gym.make("FrozenLake-v1", is_slippery=False)
    >>> PolicyVoting(random_state=0).fit(env, 5000).policy_.shape
    (16,)
    """

    _constraints: ClassVar = TabularAgent._constraints | {
        "learners": ParameterConstraint(_is_learner_list, f"a non-empty list of names among {LEARNERS}"),
        "rule": _RULE_CONSTRAINT,
        "temperature": _POSITIVE,
        "member_temperature": _POSITIVE,
    }

    def __init__(
        self,
        learners: Sequence[str] = LEARNERS,
        *,
        rule: VotingRule = "rank",
        discount: float = 0.95,
        learning_rate: float = 0.2,
        temperature: float = 1.0,
        member_temperature: float = 1.0,
        exploration: float = 0.1,
        random_state: RandomState = None,
    ) -> None:
        self.learners = learners
        self.rule = rule
        self.discount = discount
        self.learning_rate = learning_rate
        self.temperature = temperature
        self.member_temperature = member_temperature
        self.exploration = exploration
        self.random_state = random_state

    def _initialize_tables(self, n_states: int, n_actions: int, rng: np.random.Generator) -> None:
        self.values_ = np.zeros((n_states, len(self.learners), n_actions))
        self.state_values_ = np.zeros(n_states)  # all critics observe the same steps, so one table suffices
        self._next_action: int | None = None

    def _compute_policies(self, state: int) -> np.ndarray:
        values = self.values_[state]
        logits = (values - values.max(axis=1, keepdims=True)) / self.member_temperature
        weights = np.exp(np.maximum(logits, _MIN_LOGIT))
        return weights / weights.sum(axis=1, keepdims=True)

    def _score_actions(self, state: int) -> np.ndarray:
        policies = self._compute_policies(state)
        return preferences(policies, self.rule) * (1 + _TIE_BREAK_WEIGHT * policies.sum(axis=0))

    def _choose_action(self, state: int, rng: np.random.Generator) -> int:
        if self._next_action is not None:
            action = self._next_action
            self._next_action = None
            return action
        if rng.random() < self.exploration:
            return int(rng.integers(self.values_.shape[2]))
        logits = preferences(self._compute_policies(state), self.rule)
        if self.rule in ("product", "sum"):
            logits = np.log(logits + _MIN_PREFERENCE)
        return int((logits / self.temperature + rng.gumbel(size=len(logits))).argmax())

    def _update_tables(self, step: Step, rng: np.random.Generator) -> None:
        state, action, reward, next_state, terminated, ends_episode = step
        # SARSA needs the action that will be taken next, so it is chosen now.
        next_action = self._choose_action(next_state, rng)
        self._next_action = None if ends_episode else next_action
        discount = 0.0 if terminated else self.discount
        td_target = reward + discount * self.state_values_[next_state]
        td_error = float(td_target - self.state_values_[state])
        self.state_values_[state] += self.learning_rate * td_error
        tables = zip(self.learners, self.values_[state], self.values_[next_state], strict=True)
        for learner, values, next_values in tables:
            if learner == "actor_critic":
                error = td_error
            elif learner == "acla":
                error = float(td_error > 0) - values[action] if td_error else 0.0
            elif learner == "qv":
                error = td_target - values[action]
            else:
                next_value = next_values[next_action] if learner == "sarsa" else next_values.max()
                error = reward + discount * next_value - values[action]
            values[action] += self.learning_rate * error
