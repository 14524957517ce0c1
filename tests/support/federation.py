"""A table that is split among federated parties, and a reference for their quantile sketch."""

from itertools import pairwise

import numpy as np
import pandas as pd

import bagboost
from bagboost.federated import Party

N_ROWS = 900
PARTY_OFFSETS = [0, 40, 40, 41, 500, 900]  # includes a party of one class, an empty one, and one of one row
_N_WEIGHTED_ROWS = 500  # parties with later rows pass no sample_weight

_rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "amount": np.where(_rng.random(N_ROWS) < 0.1, np.nan, _rng.lognormal(size=N_ROWS)),
        "level": _rng.normal(size=N_ROWS),
        "rare": _rng.integers(1, 9, N_ROWS) * (_rng.random(N_ROWS) < 0.05),
        "color": _rng.choice(["red", "green", "blue"], N_ROWS),
        "shop": [f"shop {index}" for index in _rng.integers(50, size=N_ROWS)],
    }
)
COLUMNS = dict.fromkeys(X, "number") | {name: X[name].unique() for name in ("color", "shop")}
TARGETS = np.exp(
    X.level / 2 + (X.color == "red") + (X.shop < "shop 3") + _rng.normal(0, 0.2, N_ROWS)
).to_numpy()
LABELS = np.array(["a", "b", "c"])[np.where(np.arange(N_ROWS) < 40, 0, np.digitize(TARGETS, [1.5, 3]))]
WEIGHTS = np.where(np.arange(N_ROWS) < _N_WEIGHTED_ROWS, _rng.choice([0, 0.5, 1.7], N_ROWS), 1)
FAST_PARAMS = {"n_estimators": 6, "random_state": 0}


def make_booster(**params):
    return bagboost.GradientBoostingClassifier(projections=False, **FAST_PARAMS).set_params(**params)


def make_party(start, stop, y=LABELS, weights=None, table=X, **options):
    """Return the party of the rows `start:stop`."""
    classes = ["a", "b", "c", "unseen"] if y.dtype.kind == "U" else None
    sample_weight = None if weights is None or start >= _N_WEIGHTED_ROWS else weights[start:stop]
    options = {"columns": COLUMNS, "classes": classes} | options
    return Party(table[start:stop], y[start:stop], sample_weight, **options)


def make_parties(*arguments, offsets=PARTY_OFFSETS, **options):
    return [make_party(start, stop, *arguments, **options) for start, stop in pairwise(offsets)]


def truncate_values(values):
    """Keep the shortest prefix of each float, of at least 20 bits, that few other values share.

    This is what `sketch_values` computes from summed counts.
    """
    if values.ndim == 2:
        return np.array([truncate_values(column) for column in values])
    bits = np.where(np.isnan(values), np.nan, values + np.float64(0)).astype(np.float64).view(np.uint64)
    truncated = bits.copy()
    for shift in range(4, 48, 4):
        prefixes = bits >> shift << shift
        _, indices, counts = np.unique(prefixes, return_inverse=True, return_counts=True)
        truncated = np.where(counts[indices] < max(8, len(bits) / 1024), prefixes, truncated)
    return truncated.view(np.float64)
