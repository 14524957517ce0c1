"""Seeds for the random generators of other libraries."""

import numpy as np

from bagboost.typing import RandomState


def draw_external_seed(random_state: RandomState) -> int:
    """Return a 63-bit seed drawn from `random_state`. A generator is advanced."""
    return int(np.random.default_rng(random_state).integers(2**63))
