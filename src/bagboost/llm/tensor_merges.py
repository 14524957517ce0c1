"""The arithmetic of model merging, on flat float arrays. Every function may overwrite its inputs."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

_MAX_SLERP_COSINE = 0.9995
_BLOCK_SIZE = 1 << 16  # values that fit in the CPU cache


def compute_weighted_sum(tensors: Iterable[np.ndarray], factors: Sequence[float]) -> np.ndarray:
    """Return the sum of each tensor times its factor, with two tensors in memory at a time."""
    terms = (np.multiply(tensor, factor, out=tensor) for tensor, factor in zip(tensors, factors, strict=True))
    total = next(terms)
    for term in terms:
        total += term
    return total


def compute_cosine(first: np.ndarray, second: np.ndarray) -> float:
    """Return the cosine similarity, summed in float64; NaN if either tensor is zero."""
    products = np.zeros(3)
    for start in range(0, len(first), _BLOCK_SIZE):
        x = first[start : start + _BLOCK_SIZE].astype(np.float64)
        y = second[start : start + _BLOCK_SIZE].astype(np.float64)
        products += np.array([x @ x, y @ y, x @ y])
    first_square, second_square, dot_product = products
    norm_product = math.sqrt(first_square) * math.sqrt(second_square)
    return float(np.clip(dot_product / norm_product, -1, 1)) if norm_product else math.nan


def interpolate_spherically(start: np.ndarray, end: np.ndarray, t: float) -> np.ndarray:
    """Interpolate along the arc, or linearly if the tensors are nearly parallel or one is zero."""
    cosine = compute_cosine(start, end)
    if math.isnan(cosine) or abs(cosine) > _MAX_SLERP_COSINE:
        return compute_weighted_sum([start, end], [1 - t, t])
    angle = math.acos(cosine)
    factors = [math.sin(fraction * angle) / math.sin(angle) for fraction in (1 - t, t)]
    return compute_weighted_sum([start, end], factors)


def merge_ties_deltas(deltas: Iterable[np.ndarray], weights: Sequence[float], density: float) -> np.ndarray:
    """Return the weighted mean of the trimmed deltas that have the sign of their weighted sum (+ for 0)."""
    trimmed = [_trim_delta(delta, density) for delta in deltas]
    merged = trimmed[0]
    weight_column = np.array(weights, merged.dtype)[:, None]
    for start in range(0, len(merged), _BLOCK_SIZE):
        block = np.stack([delta[start : start + _BLOCK_SIZE] for delta in trimmed]) * weight_column
        # Products with the mask are faster than np.where on these blocks.
        agreement_mask = ((block >= 0) == (block.sum(axis=0) >= 0)) & (block != 0)
        total_weights = (agreement_mask * weight_column).sum(axis=0)
        total_weights[total_weights == 0] = 1
        merged[start : start + _BLOCK_SIZE] = (block * agreement_mask).sum(axis=0) / total_weights
    return merged


def _trim_delta(delta: np.ndarray, density: float) -> np.ndarray:
    """Zero all but the largest magnitudes. Among ties, which are common in half precision, the first stay."""
    n_dropped = len(delta) - max(1, round(density * len(delta)))
    if n_dropped <= 0:
        return delta
    all_magnitudes = np.abs(delta)
    all_magnitudes.partition(n_dropped)
    threshold = all_magnitudes[n_dropped]
    if threshold == 0:
        return delta
    n_remaining_ties = np.count_nonzero(all_magnitudes[n_dropped:] == threshold)
    for start in range(0, len(delta), _BLOCK_SIZE):
        block = delta[start : start + _BLOCK_SIZE]
        magnitudes = np.abs(block)
        is_retained = magnitudes > threshold
        tie_indices = np.flatnonzero(magnitudes == threshold)[:n_remaining_ties]
        is_retained[tie_indices] = True
        n_remaining_ties -= len(tie_indices)
        block *= is_retained
    return delta
