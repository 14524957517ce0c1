"""The node layout of every tree.

A tree is an array of `NODE` records with the root first, and a node's index counts from its root.

- `kind`: one of the constants below.
- `child`: of a split, the index of the left child; the right child follows it, and both come after their
  parent. Of a leaf, its row in a table of leaf values.
- `feature`: the derived feature that a split tests; 0 in a leaf.
- `threshold`: a bin while the tree is grown, and a raw value in a fitted model.
- `cover`: the node's fraction of the root's Hessian sum, which in a forest is the sample weight.
"""

from typing import Annotated, TypeAlias

import numpy as np

from bagboost.engine.jit.decorators import Buffer, inline, int64

LEAF = 0
MISSING_LEFT = 1  # values above the threshold go right, and missing values go left
MISSING_RIGHT = 2  # values above the threshold and missing values go right
SUBSET = 3  # the threshold is a bit mask: category code c goes right if bit c is set

SUBSET_BITS = 53  # the bit mask must be exact as a float64

NODE = np.dtype(
    [("threshold", "<f8"), ("feature", "<i4"), ("child", "<i4"), ("cover", "<f4"), ("kind", "<i4")],
    align=True,
)
Nodes: TypeAlias = Annotated[Buffer, NODE]


@inline
def bin_goes_right(kind: int, threshold: int, bin_index: int) -> int:
    """Return 1 if a row in `bin_index` goes to the right child of a split, and 0 otherwise."""
    if kind == SUBSET:
        return threshold >> bin_index & 1
    # For MISSING_RIGHT, subtracting 1 wraps the missing bin from 0 to 255.
    shift = kind - MISSING_LEFT
    return int64((bin_index - shift) & 255 > threshold - shift)
