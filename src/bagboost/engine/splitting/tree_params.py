"""The parameters of a tree, and the record of a node while the tree is grown."""

from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import numpy as np

from bagboost.engine.jit.decorators import I32, I64, U8
from bagboost.engine.jit.struct import Struct

NO_SPLIT = -np.inf  # the score of an invalid split
_UNLIMITED_DEPTH = 62  # 2**depth fits an int64


@dataclass(frozen=True)
class TreeParams:
    """The limits and penalties of a tree. Feature indices are those of the histogram layout."""

    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    min_samples_leaf: int = 1
    max_features: int | None = None  # features with a valid split that are compared at each node
    l2_regularization: float = 0.0
    l1_regularization: float = 0.0
    min_split_gain: float = 0.0
    random_thresholds: bool = False  # evaluate one random threshold per feature, as in extra trees
    split_until_pure: bool = False  # split an impure node even at zero gain, and break ties at random
    is_multiclass: bool = False  # each output is one of three or more classes, matching the rows' labels
    monotonic_constraints: np.ndarray | None = None  # [feature]: -1, 0 or 1
    interaction_sets: np.ndarray | None = None  # [set, feature]: a branch uses the features of one set

    @property
    def is_leaf_wise(self) -> bool:
        """Whether `max_leaf_nodes` is tighter than `max_depth`, so the best leaf must be split first."""
        return self.max_leaf_nodes is not None and self.max_leaf_nodes < self._n_leaves_at_max_depth

    @property
    def _n_leaves_at_max_depth(self) -> int:
        return 2 ** min(self.max_depth or _UNLIMITED_DEPTH, _UNLIMITED_DEPTH)

    def compute_max_leaves(self, n_rows: int) -> int:
        """Return an upper bound on the leaves of a tree that is grown on `n_rows` rows."""
        limits = (n_rows // self.min_samples_leaf, self.max_leaf_nodes, self._n_leaves_at_max_depth)
        return max(1, min(limit for limit in limits if limit is not None))


class SplitParams(Struct):
    """`TreeParams` for kernels. `l1`, `l2` and `min_gain` are in the quantized scale of the current tree."""

    count_shift: int  # the bit offset of the row count in channel 0
    n_outputs: int
    min_samples_leaf: int
    l2: float
    l1: float
    min_gain: float
    is_constrained: int  # L1 or monotonic constraints, for which `compute_split_score` does not apply
    random_thresholds: int
    split_until_pure: int
    is_multiclass: int  # each gradient channel is one class's weight; see `multiclass_scan.py`
    n_features: int
    max_features: int
    n_candidates: int  # the number of features that the current tree may use
    candidates: I32
    monotonic_constraints: I64
    n_interaction_sets: int
    interaction_sets: U8
    max_row_search_size: int  # a node with at most this many rows is searched without a histogram


GROWER_NODE = np.dtype(
    [
        ("seed", "i8"),
        ("threshold", "i8"),  # the last bin that goes left, or the bitset of categories that go right
        ("gain", "f8"),
        ("min_output", "f8"),  # the bounds on the leaf output that monotonic constraints impose
        ("max_output", "f8"),
        ("parent", "i4"),
        ("left_child", "i4"),  # -1 until the split is applied; the right child is the next node
        ("depth", "i4"),
        ("slot", "i4"),  # of its histogram in the pool, or -1
        ("feature", "i4"),
        ("kind", "i4"),  # of the best split; `LEAF` if there is none
    ]
)
GrowerNode: TypeAlias = Any  # one `GROWER_NODE` record
GrowerNodes: TypeAlias = Annotated[Any, GROWER_NODE]
