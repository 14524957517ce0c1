"""Gymnasium's spaces as state indices, action ranges and feature vectors."""

import math
from typing import Any, TypeAlias

import numpy as np

from bagboost.optional_dependencies import require_extra

with require_extra("rl"):
    import gymnasium
    from gymnasium import spaces

Environment: TypeAlias = gymnasium.Env[Any, Any]
Observation: TypeAlias = Any  # whatever the environment's observation space holds

_MAX_STATES = 10_000_000


def get_action_range(env: Environment) -> range:
    """Return the actions of an environment whose action space is `Discrete`."""
    space = getattr(env, "action_space", None)
    if not isinstance(space, spaces.Discrete):
        raise ValueError(
            f"env must be a Gymnasium environment whose action space is Discrete; got {space or env!r}. Wrap "
            "continuous actions in gymnasium.wrappers.DiscretizeAction."
        )
    return range(int(space.start), int(space.start + space.n))


def get_state_ranges(space: spaces.Space) -> list[range]:
    """Return the values of each component of a discrete observation."""
    if isinstance(space, spaces.Discrete):
        ranges = [range(int(space.start), int(space.start + space.n))]
    elif isinstance(space, spaces.MultiDiscrete):
        bounds = zip(space.start.flat, space.nvec.flat, strict=True)
        ranges = [range(start, start + size) for start, size in bounds]
    elif isinstance(space, spaces.Tuple):
        ranges = [component for subspace in space for component in get_state_ranges(subspace)]
    else:
        raise ValueError(
            f"A tabular agent needs discrete observations; got {space!r}. Use FittedQIteration, or wrap "
            "the environment in gymnasium.wrappers.DiscretizeObservation."
        )
    if (n_states := math.prod(map(len, ranges))) > _MAX_STATES:
        raise ValueError(
            f"A tabular agent supports {_MAX_STATES:,} states; got {n_states:,}. Use FittedQIteration."
        )
    return ranges


def compute_state_index(observation: Observation, state_ranges: list[range]) -> int:
    """Return the row-major index of `observation` among all combinations of `state_ranges`."""
    values = [observation] if isinstance(observation, int) else flatten_observation(observation).tolist()
    state = 0
    try:
        for value, component in zip(values, state_ranges, strict=True):
            # `range.index` takes constant time only for an int.
            state = state * len(component) + component.index(value if value % 1 else int(value))
    except ValueError:
        raise ValueError(f"The observation {observation!r} is outside the space seen in fit.") from None
    return state


def flatten_observation(observation: Observation) -> np.ndarray:
    """Return `observation` as a new float64 vector. The entries of a dict are sorted by key."""
    if isinstance(observation, dict):
        observation = tuple(observation[key] for key in sorted(observation))
    if isinstance(observation, tuple):
        return np.concatenate([flatten_observation(component) for component in observation])
    return np.array(observation, np.float64).ravel()
