"""Flattening an operation's result into int64 values, which can be masked, and restoring it from their sum.

The result's structure depends only on the request. It is sent unmasked, and must be equal at all parties.
"""

import math
from typing import NamedTuple, TypeAlias, TypedDict

import numpy as np

from bagboost.engine.histogram.layout import TILE_WIDTH, HistogramLayout

_STATISTICS_PER_CELL = 2
_CELL = np.dtype("V16")  # both int64 statistics, to copy them as one element


class Histograms(NamedTuple):
    """Histograms whose padding cells are not sent. Masked zeros would take as many bytes as the sums."""

    statistics: np.ndarray  # flat [plane, cell, statistic]
    is_used: np.ndarray  # [cell]


class _HistogramStructure(TypedDict):
    n_planes: int
    is_used: bytes  # one bit per cell


# Histograms, the shape of an array (empty for a scalar), a tuple of structures, or None.
Structure: TypeAlias = "_HistogramStructure | list[int] | tuple[Structure, ...] | None"


def find_used_cells(layout: HistogramLayout) -> np.ndarray:
    """Return a mask of the histogram cells that correspond to a bin."""
    is_used = np.zeros(layout.n_cells, bool)
    features = layout.features
    for word in layout.words:
        for byte_index, feature_group in enumerate(word.bundles):
            n_joint_bins = features["n_bins"][feature_group].prod()
            is_used[word.first_cell + byte_index :: TILE_WIDTH][:n_joint_bins] = True
    is_sparse = features["default_bin"] >= 0
    for first_cell, n_bins in features[["first_cell", "n_bins"]][is_sparse].tolist():
        is_used[first_cell::TILE_WIDTH][:n_bins] = True
    return is_used


def flatten_result(result: object) -> tuple[Structure, np.ndarray]:
    """Return the structure of `result`, and its values. Non-integer values raise `TypeError`."""
    if result is None:
        return None, np.empty(0, np.int64)
    if isinstance(result, Histograms):
        planes = result.statistics.reshape(-1, len(result.is_used), _STATISTICS_PER_CELL)
        structure = _HistogramStructure(n_planes=len(planes), is_used=np.packbits(result.is_used).tobytes())
        return structure, planes.compress(result.is_used, axis=1).ravel()
    if isinstance(result, tuple):
        structures, values = zip(*map(flatten_result, result), strict=True)
        return structures, np.concatenate(values)
    array = np.asarray(result)
    return list(array.shape), array.ravel().astype(np.int64, casting="safe", copy=False)


def restore_result(structure: Structure, values: np.ndarray) -> object:
    """Invert `flatten_result`. Histograms are restored as their flat statistics."""
    return _consume_values(structure, values)[0]


def _consume_values(structure: Structure, values: np.ndarray) -> tuple[object, np.ndarray]:
    """Return the result at the start of `values`, and the remaining values."""
    if structure is None:
        return None, values
    if isinstance(structure, dict):
        return _restore_histograms(structure, values), values[:0]
    if isinstance(structure, tuple):
        results = []
        for item_structure in structure:
            result, values = _consume_values(item_structure, values)
            results.append(result)
        return tuple(results), values
    consumed, remaining = np.split(values, [math.prod(structure)])
    return (consumed.reshape(structure) if structure else consumed.item()), remaining


def _restore_histograms(structure: _HistogramStructure, values: np.ndarray) -> np.ndarray:
    is_used = np.unpackbits(np.frombuffer(structure["is_used"], np.uint8)).view(bool)
    sent_cells = values.reshape(structure["n_planes"], np.count_nonzero(is_used), _STATISTICS_PER_CELL)
    planes = np.zeros((len(sent_cells), len(is_used), _STATISTICS_PER_CELL), np.int64)
    planes.view(_CELL)[:, is_used] = sent_cells.view(_CELL)
    return planes.ravel()
