"""Synthetic tables that several test files use."""

import numpy as np
import pandas as pd


def make_mixed_table(n_rows, seed=0):
    """A frame with a column of every common type, a numeric target, and string labels derived from it."""
    rng = np.random.default_rng(seed)
    amount = rng.normal(size=n_rows)
    shop = rng.integers(50, size=n_rows)
    colour = rng.integers(4, size=n_rows)
    values = 2 * amount + (colour == 2) + np.sin(shop) + 0.3 * rng.normal(size=n_rows)
    X = pd.DataFrame(
        {
            "amount": amount,
            "incomplete": np.where(rng.random(n_rows) < 0.3, np.nan, rng.normal(size=n_rows)),
            "colour": np.array(["red", "green", "blue", "grey"])[colour],
            "shop": [f"shop {i}" for i in shop],
            "member": rng.random(n_rows) < 0.5,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(700, size=n_rows), "D"),
            "constant": 1,
        }
    )
    return X, values, np.where(values > 0.3, "high", "low")


def make_smooth_table(n_rows, n_columns=6, seed=0, noise=0.1):
    """Gaussian columns, and a target that depends on the first three."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    return X, X[:, 0] + np.sin(2 * X[:, 1]) + (X[:, 2] > 0) + noise * rng.normal(size=n_rows)
