"""The `max_features` parameter of trees."""

import math
from numbers import Integral


def resolve_max_features(max_features: float | str | None, n_features: int) -> int:
    """Return the number of features for a count, a fraction, "sqrt", "log2", or None for all of them."""
    if max_features is None:
        count = n_features
    elif max_features == "sqrt":
        count = int(math.sqrt(n_features))
    elif isinstance(max_features, str):
        count = int(math.log2(max(1, n_features)))
    elif isinstance(max_features, Integral):
        count = min(int(max_features), n_features)
    else:
        count = round(max_features * n_features)
    return max(1, count)
