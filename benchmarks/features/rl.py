"""Ensembles of agents compared with single ones: the mean and standard deviation of the return over seeds.

python -m benchmarks.features.rl {lake,cartpole}
"""

import argparse
from collections.abc import Iterator
from functools import partial

import gymnasium as gym
import numpy as np

from bagboost import ExtraTreesRegressor
from bagboost.rl import (
    EnsembleQLearning,
    FittedQIteration,
    PolicyVoting,
    Transitions,
    collect,
    evaluate_policy,
)
from benchmarks.markdown import print_table

SEEDS = range(5)
UNTUNED_SEEDS = range(100, 110)  # CartPole's settings were chosen on seeds 0 to 8


def summarize_returns(name: str, returns: list[float]) -> tuple:
    return name, f"{np.mean(returns):.2f}", f"{np.std(returns, ddof=1):.2f}", f"{min(returns):.2f}"


def evaluate_lake() -> Iterator[tuple]:
    agents = {
        "one Q-learner": EnsembleQLearning(1, subsample=1),
        **{f"10 Q-learners, `{t}`": EnsembleQLearning(target=t) for t in ("own", "mean", "min", "double")},
        "one Boltzmann Q-learner": PolicyVoting(["q_learning"]),
        **{f"5 voters, `{r}`": PolicyVoting(rule=r) for r in ("majority", "rank", "product", "sum")},
    }
    env = gym.make("FrozenLake-v1")
    for name, agent in agents.items():
        fitted = (agent.set_params(random_state=seed).fit(env, 10_000) for seed in SEEDS)
        yield summarize_returns(
            name, [evaluate_policy(env, policy, 100, random_state=0).mean() for policy in fitted]
        )


def sample_transitions(n_states: int, seed: int) -> Transitions:
    """Take both actions from states that are sampled uniformly."""
    cart = gym.make("CartPole-v1").unwrapped
    rows = []
    for state in np.random.default_rng(seed).uniform(-1, 1, (n_states, 4)) * [2.4, 2, 0.2, 2]:
        for action in (0, 1):
            cart.reset()
            cart.state = state
            next_state, reward, terminated, *_ = cart.step(action)
            rows.append((state, action, reward, next_state, terminated))
    return Transitions(*map(np.array, zip(*rows, strict=True)))


def evaluate_cartpole() -> Iterator[tuple]:
    env = gym.make("CartPole-v1")
    sample_uniformly = partial(sample_transitions, 10_000)

    def collect_random_steps(seed: int) -> Transitions:
        return collect(env, 20_000, random_state=seed)

    for name, n_trees, n_policy_trees, make_batch in (
        ("4 extra trees, 30 for the policy", 4, 30, sample_uniformly),
        ("2 extra trees, 30 for the policy", 2, 30, sample_uniformly),
        ("one tree for each", 1, 1, sample_uniformly),
        ("2 and 30 trees, on 20,000 steps of random play", 2, 30, collect_random_steps),
    ):
        agent = FittedQIteration(
            ExtraTreesRegressor(n_trees, max_features=1, min_samples_leaf=2, n_jobs=1),
            policy_estimator=ExtraTreesRegressor(n_policy_trees, min_samples_leaf=10, n_jobs=1),
            n_iterations=240,
            discount=0.995,
        )
        returns = []
        for seed in UNTUNED_SEEDS:
            agent.set_params(random_state=seed).fit(make_batch(seed))
            returns.append(evaluate_policy(env, agent, 10, random_state=seed).mean())
        yield summarize_returns(name, returns)


if __name__ == "__main__":
    tasks = {"lake": evaluate_lake, "cartpole": evaluate_cartpole}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=tasks)
    print_table(
        ["Agent", "Mean return", "Standard deviation", "Worst seed"], tasks[parser.parse_args().task]()
    )
