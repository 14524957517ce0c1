"""Running a policy in an environment, to collect transitions or to measure its returns."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from bagboost.estimators.base.param_validation import check_parameters, make_integer_range, make_real_range
from bagboost.rl.spaces import Environment, Observation, flatten_observation, get_action_range
from bagboost.typing import RandomState

RL_CONSTRAINTS = {
    "discount": make_real_range(0, 1),
    "exploration": make_real_range(0, 1),
    "max_episode_steps": make_integer_range(1),
    "n_episodes": make_integer_range(1),
    "n_steps": make_integer_range(1),
}
_DEFAULT_MAX_EPISODE_STEPS = 1000  # a greedy policy may never reach a terminal state


class Agent(Protocol):
    def act(self, observation: Observation) -> int: ...


PolicyFunction: TypeAlias = Callable[[Observation], int]


class Transitions(NamedTuple):
    """A batch of environment steps, with one row per step.

    Attributes
    ----------
    observations : ndarray of shape (n_steps, n_features)
        Observation before the step.
    actions : ndarray of shape (n_steps,)
        Action taken.
    rewards : ndarray of shape (n_steps,)
        Reward received.
    next_observations : ndarray of shape (n_steps, n_features)
        Observation after the step.
    terminated : ndarray of shape (n_steps,)
        Whether the step reached a terminal state. A time limit does not count.

    Examples
    --------
    >>> import gymnasium as gym
    >>> transitions = collect(gym.make("CartPole-v1"), 10, random_state=0)
    >>> transitions.join(transitions).observations.shape
    (20, 4)
    """

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: np.ndarray
    terminated: np.ndarray

    def join(self, other: Self) -> "Transitions":
        """Concatenate two batches.

        Parameters
        ----------
        other : Transitions
            The steps to append.

        Returns
        -------
        Transitions
            These steps, followed by those of `other`.
        """
        return Transitions(*map(np.concatenate, zip(self, other, strict=True)))


class Step(NamedTuple):
    observation: Observation
    action: int
    reward: float
    next_observation: Observation
    terminated: bool
    ends_episode: bool  # by termination, truncation or the step limit


def iterate_steps(
    env: Environment,
    policy: PolicyFunction,
    rng: np.random.Generator,
    max_episode_steps: int,
    convert_observation: Callable[[Observation], Observation] = lambda observation: observation,
) -> Iterator[Step]:
    """Yield the steps of an endless series of episodes. `policy` receives converted observations."""
    seed: int | None = int(rng.integers(2**31))
    while True:
        observation = convert_observation(env.reset(seed=seed)[0])
        seed = None  # later episodes continue the environment's random stream
        for step_count in range(1, max_episode_steps + 1):
            action = policy(observation)
            next_observation, reward, terminated, truncated, _ = env.step(action)
            if not np.isfinite(float(reward)):
                raise ValueError(f"The environment returned the reward {reward}; rewards must be finite.")
            ends_episode = bool(terminated or truncated or step_count == max_episode_steps)
            next_observation = convert_observation(next_observation)
            yield Step(observation, action, float(reward), next_observation, bool(terminated), ends_episode)
            if ends_episode:
                break
            observation = next_observation


def get_max_episode_steps(env: Environment) -> int:
    """Return the environment's time limit, or a default if it has none."""
    return getattr(getattr(env, "spec", None), "max_episode_steps", None) or _DEFAULT_MAX_EPISODE_STEPS


def _to_policy_function(policy: Agent | PolicyFunction) -> PolicyFunction:
    return policy.act if hasattr(policy, "act") else policy


def collect(
    env: Environment,
    n_steps: int,
    policy: Agent | PolicyFunction | None = None,
    *,
    exploration: float = 0.1,
    random_state: RandomState = None,
) -> Transitions:
    """Collect transitions by running a policy in an environment.

    Parameters
    ----------
    env : gymnasium.Env
        An environment with a `Discrete` action space.
    n_steps : int
        Number of transitions.
    policy : agent, callable or None, default=None
        An object with `act(observation)`, or a function from observation to action. None acts at random.
    exploration : float, default=0.1
        Probability of a random action in place of the policy's.
    random_state : int, Generator or None, default=None
        Seed of the environment and of the random actions.

    Returns
    -------
    Transitions
        The steps, with flattened observations.

    Examples
    --------
    >>> import gymnasium as gym
    >>> collect(gym.make("CartPole-v1"), 5, random_state=0).rewards.tolist()
    [1.0, 1.0, 1.0, 1.0, 1.0]
    """
    check_parameters("collect", {"n_steps": n_steps, "exploration": exploration}, RL_CONSTRAINTS)
    actions = get_action_range(env)
    rng = np.random.default_rng(random_state)
    policy_function = None if policy is None else _to_policy_function(policy)

    def copy_features(observation: Observation) -> _CopiedObservation:
        return _CopiedObservation(observation, flatten_observation(observation))

    def choose_action(observation: _CopiedObservation) -> int:
        if policy_function is None or rng.random() < exploration:
            return actions[rng.integers(len(actions))]
        return policy_function(observation.original)

    steps = iterate_steps(env, choose_action, rng, get_max_episode_steps(env), copy_features)
    rows = [
        (step.observation.features, step.action, step.reward, step.next_observation.features, step.terminated)
        for step in islice(steps, n_steps)
    ]
    return Transitions(*map(np.array, zip(*rows, strict=True)))


class _CopiedObservation(NamedTuple):
    """The features are copied at once, because an environment may overwrite the array that it returned."""

    original: Observation
    features: np.ndarray


def evaluate_policy(
    env: Environment,
    policy: Agent | PolicyFunction,
    n_episodes: int = 100,
    *,
    max_episode_steps: int | None = None,
    random_state: RandomState = None,
) -> np.ndarray:
    """Measure the returns of a policy.

    Parameters
    ----------
    env : gymnasium.Env
        The environment.
    policy : agent or callable
        An object with `act(observation)`, or a function from observation to action.
    n_episodes : int, default=100
        Number of episodes.
    max_episode_steps : int or None, default=None
        Step limit of an episode. None uses the environment's time limit, or 1,000 if it has none.
    random_state : int, Generator or None, default=None
        Seed of the environment.

    Returns
    -------
    ndarray of shape (n_episodes,)
        The undiscounted return of each episode.

    Examples
    --------
    >>> import gymnasium as gym
    >>> evaluate_policy(gym.make("CliffWalking-v1"), lambda state: 0, 2, max_episode_steps=7).tolist()
    [-7.0, -7.0]
    """
    max_episode_steps = max_episode_steps or get_max_episode_steps(env)
    parameters = {"n_episodes": n_episodes, "max_episode_steps": max_episode_steps}
    check_parameters("evaluate_policy", parameters, RL_CONSTRAINTS)
    rng = np.random.default_rng(random_state)
    returns = np.zeros(n_episodes)
    episode = 0
    for step in iterate_steps(env, _to_policy_function(policy), rng, max_episode_steps):
        returns[episode] += step.reward
        if step.ends_episode:
            episode += 1
        if episode == n_episodes:
            break
    return returns
