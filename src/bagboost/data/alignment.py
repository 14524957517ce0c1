"""Check the pandas index of per-row arguments, and convert a Series parameter to a dict."""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pandas as pd


def check_row_alignment(**arguments: object) -> None:
    """Reject pandas arguments whose indices hold the same labels in different orders.

    Such rows can be paired by label or by position, and only the caller knows which is meant.

    Parameters
    ----------
    **arguments : object
        The per-row arguments under their public names, X first. Pass them as the caller gave them:
        `as_table` gives a pandas Index or Categorical an index of its own. The values of a dict are
        compared too. Arguments without a pandas index are skipped.
    """
    indices = _collect_indices(arguments)
    distinct_indices: dict[str, pd.Index] = {}
    for name, index in indices.items():
        if any(index.equals(earlier) for earlier in distinct_indices.values()):
            continue
        for reference_name, reference in distinct_indices.items():
            if _is_permutation(index, reference):
                raise ValueError(
                    f"The index of {name} has the same labels as the index of {reference_name}, in a "
                    f"different order. To pair rows by label, pass {name}.loc[{reference_name}.index] "
                    f"(the labels must be unique); to pair them by position, pass {name}.to_numpy()."
                )
        distinct_indices[name] = index


def _collect_indices(arguments: Mapping[str, object]) -> dict[str, "pd.Index"]:
    pandas = sys.modules.get("pandas")
    if pandas is None:
        return {}
    indices = {}
    for name, argument in arguments.items():
        if isinstance(argument, pandas.Series | pandas.DataFrame):
            indices[name] = argument.index
        elif isinstance(argument, Mapping):
            indices |= _collect_indices({f"{name}[{key!r}]": column for key, column in argument.items()})
    return indices


def _is_permutation(index: "pd.Index", reference: "pd.Index") -> bool:
    if len(index) != len(reference) or index.nlevels != reference.nlevels:
        return False
    codes = index.append(reference).factorize(use_na_sentinel=False)[0]
    index_codes, reference_codes = np.split(codes, 2)
    if np.array_equal(index_codes, reference_codes):
        return False
    return np.array_equal(np.bincount(index_codes), np.bincount(reference_codes))


def convert_series_to_dict(value: object, parameter: str) -> object:
    """Return a pandas Series as a dict keyed by its index, and any other value unchanged."""
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(value, pandas.Series):
        return value
    if value.index.has_duplicates:
        label = value.index[value.index.duplicated()].tolist()[0]
        raise ValueError(f"The index of {parameter} repeats the label {label!r}; give each label one value.")
    return value.to_dict()
