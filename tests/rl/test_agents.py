import importlib
import sys

import gymnasium as gym
import numpy as np
import pytest

from bagboost import ExtraTreesRegressor
from bagboost.rl import (
    EnsembleQLearning,
    FittedQIteration,
    PolicyVoting,
    Transitions,
    collect,
    evaluate_policy,
    preferences,
)


class ChainEnv(gym.Env):
    """States 3 to 7, actions -1 and 0 (left and right), and reward 1 for going right from the last."""

    observation_space = gym.spaces.Discrete(5, start=3)
    action_space = gym.spaces.Discrete(2, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(3, 8))
        self.n_steps = 0
        return self.state, {}

    def step(self, action):
        is_goal = self.state == 7 and action == 0
        self.n_steps += 1
        self.state = min(7, max(3, self.state + (1 if action == 0 else -1)))
        return self.state, float(is_goal), is_goal, self.n_steps == 3, {}


def make_lake():
    return gym.make("FrozenLake-v1", is_slippery=False)


def list_all_transitions(env):
    rows = []
    for state, outcomes in env.unwrapped.P.items():
        for action, [(_, next_state, reward, terminated)] in outcomes.items():
            rows.append((state, action, reward, next_state, terminated))
    return Transitions(*map(np.array, zip(*rows, strict=True)))


def run_value_iteration(env, n_iterations, discount=0.95):
    transitions = list_all_transitions(env)
    q_values = np.zeros((env.observation_space.n, env.action_space.n))
    for _ in range(n_iterations):
        next_values = np.where(transitions.terminated, 0, q_values.max(axis=1)[transitions.next_observations])
        q_values = (transitions.rewards + discount * next_values).reshape(q_values.shape)
    return q_values


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("majority", [2, 0, 1]),
        ("rank", [7, 6, 5]),
        ("product", [0.0016, 0.03675, 0.043125]),
        ("sum", [0.81, 1, 1.19]),
    ],
)
def test_preferences_match_worked_example(rule, expected):
    np.testing.assert_allclose(preferences([[0.4, 0.35, 0.25]] * 2 + [[0.01, 0.3, 0.69]], rule), expected)


@pytest.mark.parametrize("rule", ["majority", "rank", "product", "sum"])
def test_uniform_policies_prefer_no_action(rule):
    assert np.ptp(preferences(np.full((2, 4), 0.25), rule)) == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "agent",
    [PolicyVoting(rule=rule) for rule in ("majority", "rank", "product", "sum")]
    + [EnsembleQLearning(target=target) for target in ("own", "mean", "min", "double")]
    + [EnsembleQLearning(rule="hard")],
    ids=repr,
)
def test_tabular_agents_reach_the_policy_of_value_iteration(agent):
    q_values = run_value_iteration(make_lake(), 100)
    agent.set_params(random_state=0).fit(make_lake(), 12_000)
    episode = collect(make_lake(), 6, agent, exploration=0)
    states = episode.observations[:, 0].astype(int)
    np.testing.assert_allclose(q_values[states, episode.actions], q_values[states].max(axis=1))
    assert episode.rewards.sum() == 1


@pytest.mark.parametrize("target", ["own", "mean", "min", "double"])
def test_truncation_is_not_treated_as_termination(target):
    agent = EnsembleQLearning(4, target=target, discount=0.9, exploration=0.5, random_state=0).fit(
        ChainEnv(), 4000
    )
    np.testing.assert_allclose(
        agent.q_values_[:, :, 1].T, np.tile(0.9 ** np.arange(4, -1, -1), (4, 1)), atol=1e-6
    )
    assert [agent.act(state) for state in range(3, 8)] == [0] * 5


@pytest.mark.slow
def test_q_values_scale_with_rewards():
    scaled_env = gym.wrappers.TransformReward(make_lake(), lambda reward: reward / 1024)
    unscaled_agent = EnsembleQLearning(random_state=0).fit(make_lake(), 3000)
    scaled_agent = EnsembleQLearning(random_state=0).fit(scaled_env, 3000)
    assert unscaled_agent.returns_.any()
    np.testing.assert_array_equal(scaled_agent.q_values_ * 1024, unscaled_agent.q_values_)


class StepRecorder(gym.Wrapper):
    """Records the steps of `ChainEnv`, with states and actions as indices from 0."""

    def __init__(self, env):
        super().__init__(env)
        self.steps = []

    def step(self, action):
        state = self.unwrapped.state
        result = super().step(action)
        next_state, reward, terminated, *_ = result
        self.steps.append((state - 3, action + 1, reward, next_state - 3, terminated))
        return result


@pytest.mark.parametrize(
    ("agent", "attribute"),
    [
        (EnsembleQLearning(1, subsample=1, prior_scale=0), "q_values_"),
        (PolicyVoting(learning_rate=0.5), "values_"),
    ],
)
def test_first_table_matches_reference_q_learning(agent, attribute):
    env = StepRecorder(ChainEnv())
    agent.set_params(random_state=0).fit(env, 300)
    expected = np.zeros((5, 2))
    for state, action, reward, next_state, terminated in env.steps:
        next_value = 0 if terminated else expected[next_state].max()
        expected[state, action] += 0.5 * (reward + 0.95 * next_value - expected[state, action])
    assert expected.any()
    np.testing.assert_allclose(getattr(agent, attribute)[:, 0], expected)


@pytest.mark.parametrize("n_iterations", [1, 3, 6])
def test_fitted_q_iteration_is_value_iteration(n_iterations):
    agent = FittedQIteration(ExtraTreesRegressor(3), n_iterations=n_iterations).fit(
        list_all_transitions(make_lake())
    )
    np.testing.assert_allclose(
        agent.q_values(range(16)), run_value_iteration(make_lake(), n_iterations), atol=1e-6
    )


def test_same_seed_gives_same_q_values():
    first, second = (EnsembleQLearning(random_state=1).fit(gym.make("Blackjack-v1"), 500) for _ in range(2))
    np.testing.assert_array_equal(first.q_values_, second.q_values_)


def test_tuple_observation_indexes_policy_in_row_major_order():
    agent = EnsembleQLearning(random_state=1).fit(gym.make("Blackjack-v1"), 500)
    shape = (32, 11, 2)
    assert [agent.act(observation) for observation in np.ndindex(shape)] == agent.policy_.tolist()


def test_endless_episode_is_truncated():
    returns = evaluate_policy(gym.make("CliffWalking-v1"), lambda _: 0, 2, max_episode_steps=7)
    assert returns.tolist() == [-7, -7]


@pytest.mark.parametrize(("extra", "library"), [("rl", "gymnasium"), ("graph", "igraph")])
def test_missing_extra_error_names_install_command(extra, library, monkeypatch):
    for name in [name for name in sys.modules if name.startswith(f"bagboost.{extra}")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=rf'needs {library}.*pip install "\.\[{extra}\]"'):
        importlib.import_module(f"bagboost.{extra}")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PolicyVoting().fit(gym.make("CartPole-v1")), "FittedQIteration"),
        (lambda: collect(gym.make("Pendulum-v1"), 5), "Discrete"),
        (lambda: PolicyVoting(["q"]).fit(make_lake()), "learners"),
        (lambda: EnsembleQLearning(1, target="double").fit(make_lake()), "n_estimators"),
        (lambda: EnsembleQLearning().fit(make_lake(), 5).act(-1), "observation -1"),
        (lambda: FittedQIteration().fit(list_all_transitions(make_lake())._replace(actions=[0])), "actions"),
    ],
)
def test_invalid_input_is_rejected(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.slow
def test_averaged_advantages_match_value_iteration():
    trees = ExtraTreesRegressor(1)
    agent = FittedQIteration(trees, policy_estimator=trees, n_iterations=16).fit(
        list_all_transitions(make_lake())
    )
    q_values = run_value_iteration(make_lake(), 16)
    states = np.arange(16)[:, None]
    advantages = np.column_stack([estimator.predict(states) for estimator in agent.policy_estimators_])
    np.testing.assert_allclose(advantages, q_values - q_values.max(axis=1, keepdims=True), atol=1e-6)


@pytest.mark.slow
def test_fitted_q_iteration_solves_cartpole_on_one_seed():
    """Not every seed does; docs/rl.md gives the variation."""
    env = gym.make("CartPole-v1")
    rows = []
    for state in np.random.default_rng(7).uniform(-1, 1, (10_000, 4)) * [2.4, 2, 0.2, 2]:
        for action in (0, 1):
            env.reset()
            env.unwrapped.state = state
            next_state, reward, terminated, *_ = env.step(action)
            rows.append((state, action, reward, next_state, terminated))
    agent = FittedQIteration(
        ExtraTreesRegressor(2, max_features=1, min_samples_leaf=2, n_jobs=1),
        policy_estimator=ExtraTreesRegressor(30, min_samples_leaf=10, n_jobs=1),
        n_iterations=240,
        discount=0.995,
        random_state=7,
    ).fit(Transitions(*map(np.array, zip(*rows, strict=True))))
    assert evaluate_policy(env, agent, 5, random_state=0).mean() >= 475
