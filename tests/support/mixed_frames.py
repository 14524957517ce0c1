"""A frame that produces every type of split, and targets that depend on all of its columns."""

import numpy as np
import pandas as pd


def make_mixed_frame(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    size, debt = rng.normal(size=(2, n_rows))
    colour = rng.integers(5, size=n_rows)
    town = rng.integers(70, size=n_rows)
    hours = rng.integers(20_000, size=n_rows)
    timestamps = pd.Timestamp("1969-01-01") + pd.to_timedelta(hours, "h")
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(n_rows) < 0.1, np.nan, size),
            "debt": debt,
            "colour": np.array(["red", "Grün", "light blue", "pink", None], object)[colour],
            "town": [f"town {code}" for code in town],
            "when": timestamps.where(rng.random(n_rows) > 0.05),
            "constant": 1.0,
        }
    )
    values = (
        size
        + debt
        + colour % 2
        + town % 2
        + (timestamps.day_of_week > 4)
        + timestamps.hour / 12
        + timestamps.month / 6
    )
    values = np.array(values + rng.normal(size=n_rows) / 4)
    return X, {
        "number": values,
        "count": np.exp(values / 3).round(),
        "pair": np.column_stack([values, debt]),
        "two": np.where(values > 3.5, "yes", "no"),
        "three": np.digitize(values, [2.5, 4]),
    }
