"""Synthetic reviews whose label depends on a few of their words."""

import numpy as np
import pandas as pd


def make_vocabulary(n_words, seed=0):
    letters = np.random.default_rng(seed).choice(list("abcdefghijklmnopqrstuvwxyz"), (n_words, 6))
    return np.array(["".join(word) for word in letters])


def make_reviews(n_rows, seed=0, vocabulary=None, separator=" "):
    """Return a table and labels. Each review has 12 neutral words, and one of 10 words for its label."""
    rng = np.random.default_rng(seed)
    vocabulary = make_vocabulary(200) if vocabulary is None else vocabulary
    y = rng.integers(2, size=n_rows)
    words = rng.integers(20, len(vocabulary), size=(n_rows, 13))
    words[np.arange(n_rows), rng.integers(13, size=n_rows)] = 10 * y + rng.integers(10, size=n_rows)
    reviews = [separator.join(row) for row in vocabulary[words]]
    return pd.DataFrame({"age": rng.normal(size=n_rows), "review": reviews}), y
