"""Synthetic loan tables for the tests of the command."""

from datetime import date, timedelta

import numpy as np
import polars as pl

FAST_FIT_FLAGS = "--set n_estimators=30 --set learning_rate=0.3"
SHALLOW_FIT_FLAGS = "--set n_estimators=25 --set learning_rate=0.2 --set max_depth=3"


def make_loans(n_rows=400, seed=0):
    """Return a table with an identifier, a number, a category, a date, a constant and a binary target."""
    random = np.random.default_rng(seed)
    income = random.normal(3000, 900, n_rows).round(2)
    owner = random.choice(["yes", "no"], n_rows)
    risk = (income - 3000) / 900 + np.where(owner == "yes", 1, 0) + random.normal(0, 0.3, n_rows)
    return pl.DataFrame(
        {
            "customer": [f"{index:05}" for index in range(n_rows)],
            "income": income,
            "owner": owner,
            "opened": [date(2024, 1, 1) + timedelta(int(days)) for days in random.integers(0, 300, n_rows)],
            "bank": "central",
            "status": np.where(risk > 0.5, "good", "bad"),
        }
    )


def make_noisy_loans(n_rows=600, seed=0):
    """Return a table with a noisy target, and the protected column `marital`, which depends on income."""
    random = np.random.default_rng(seed)
    income, debt = random.normal(size=(2, n_rows))
    risk = debt - income + random.normal(size=n_rows)
    return pl.DataFrame(
        {
            "id": np.arange(n_rows),
            "income": income,
            "debt": debt,
            "day": random.integers(300, size=n_rows),
            "marital": np.where(income + random.normal(size=n_rows) > 0, "married", "single"),
            "status": np.where(risk > 1, "bad", "good"),
        }
    )
