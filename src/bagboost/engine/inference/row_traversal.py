"""The row path: one row at a time, comparing raw values with the thresholds. It serves small inputs.

A row descends a group of up to 64 trees together, one level of each in turn, so that their cache misses
overlap. The float64 `scratch` array holds, in order:

- `work`: four int64 arrays with an entry per tree of the group;
- the row's derived features;
- one spare value, which leaves read if there are no features, and the count of missing features;
- the float32 scratch of the `ObliqueEvaluator`.
"""

import numpy as np

from bagboost.engine.jit.decorators import F32, F64, I32, I64, Record, as_contiguous, inline, int64, kernel
from bagboost.engine.jit.pointers import cast_pointer, get_pointer
from bagboost.engine.jit.struct import Struct
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.matrix.matrix_reader import (
    VECTOR_WIDTH,
    MatrixView,
    ObliqueEvaluator,
    get_lookup_index,
    project_block,
    read_dense_value,
    read_sparse_value,
)
from bagboost.engine.model.nodes import LEAF, MISSING_RIGHT, SUBSET, SUBSET_BITS, Nodes
from bagboost.engine.model.tree_ensemble import TreeEnsemble

_GROUP_SIZE = 64
_WORK_SIZE = 4 * _GROUP_SIZE
_LEVELS_PER_COMPACTION = 3
# Offsets in `scratch` from the end of the features.
_MISSING_COUNT_OFFSET = 1
_PROJECTED_OFFSET = 2


class TreeEnsembleView(Struct):
    """A `TreeEnsemble` for kernels. The attribute `scratch_size` is the length of their `scratch`."""

    nodes: Nodes
    roots: I64
    has_subsets: int
    n_outputs: int
    values: F64
    evaluator: ObliqueEvaluator
    n_features: int
    sources: I32  # per derived feature, as in `ObliqueEvaluator.sources`
    table_starts: I64  # offsets into `evaluator.tables`

    def __init__(self, trees: TreeEnsemble) -> None:
        evaluator = ObliqueEvaluator(trees.derived_features)
        super().__init__(
            nodes=as_contiguous(trees.nodes),
            roots=as_contiguous(trees.roots),
            has_subsets=SUBSET in trees.nodes["kind"],
            n_outputs=trees.n_outputs,
            values=as_contiguous(trees.values),
            evaluator=evaluator,
            n_features=len(trees.derived_features),
            sources=evaluator.sources,
            table_starts=np.ascontiguousarray(trees.derived_features.table_starts),
        )
        projected_size = len(evaluator.allocate_scratch(VECTOR_WIDTH))
        self.scratch_size = _WORK_SIZE + self.n_features + _PROJECTED_OFFSET + projected_size


class SingleRowState(Struct):
    """Reusable arguments of `predict_single_row`. The caller fills `buffers`: features and initial scores."""

    ensemble: TreeEnsembleView
    n_trees: int
    matrix: MatrixView
    scratch: F64
    scores: F64

    def __init__(self, ensemble: TreeEnsembleView, n_trees: int, n_columns: int) -> None:
        features = np.zeros(n_columns)
        scores = np.zeros(ensemble.n_outputs)
        self.buffers = (features, scores)  # a plain attribute is faster to read than fields
        super().__init__(
            ensemble=ensemble,
            n_trees=n_trees,
            matrix=MatrixView(FeatureMatrix.from_array(features[None])),
            scratch=np.zeros(ensemble.scratch_size),
            scores=scores,
        )


@inline
def read_row_features(
    ensemble: TreeEnsembleView, matrix: MatrixView, row: int, projected: F32, out: F64
) -> None:
    """Overwrite `out` with the derived features of `row`. `projected` is the evaluator's scratch."""
    project_block(ensemble.evaluator, matrix, row, 1, projected, VECTOR_WIDTH)
    for index in range(ensemble.n_features):
        source = ensemble.sources[index]
        table_start = ensemble.table_starts[index]
        if source < 0:
            out[index] = projected[~source * VECTOR_WIDTH]
        elif matrix.is_sparse:
            out[index] = read_sparse_value(matrix, row, source)
        else:
            view = matrix.views[source]
            table_size = ensemble.table_starts[index + 1] - table_start
            value = read_dense_value(view.address + row * view.stride, view.type_code)
            if table_size:
                out[index] = ensemble.evaluator.tables[table_start + get_lookup_index(value, table_size)]
            else:
                out[index] = value


@inline
def _load_row(ensemble: TreeEnsembleView, matrix: MatrixView, row: int, scratch: F64) -> F64:
    """Write the features of `row` and their missing count to `scratch`; return a pointer to the features."""
    features = get_pointer(scratch, _WORK_SIZE)
    projected = cast_pointer(get_pointer(features, ensemble.n_features + _PROJECTED_OFFSET), np.float32)
    read_row_features(ensemble, matrix, row, projected, features)
    n_missing = 0
    for index in range(ensemble.n_features):
        n_missing += features[index] != features[index]
    features[ensemble.n_features + _MISSING_COUNT_OFFSET] = n_missing
    return features


@inline
def _value_goes_right(node: Record, value: float) -> int:
    """Return 1 if `value` goes to the right child, and 0 otherwise."""
    if node.kind == SUBSET:
        return int64(node.threshold) >> get_lookup_index(value, SUBSET_BITS) & 1
    is_missing = value != value
    return int64((value > node.threshold) | (is_missing & (node.kind == MISSING_RIGHT)))


@inline
def _descend_one_level(
    nodes: Nodes, roots: I64, node_indices: I64, n_trees: int, features: F64, is_numeric: bool
) -> None:
    """Advance `node_indices` to the children. With `is_numeric`, assume no subsets and no missing values."""
    for i in range(n_trees):
        node = nodes[np.uint64(node_indices[i])]  # an unsigned index needs no check for negative values
        value = features[node.feature]
        goes_right = value > node.threshold if is_numeric else _value_goes_right(node, value)
        child = roots[i] + node.child + goes_right
        split_mask = -int64(node.kind != LEAF)  # branch-free: a leaf stays where it is
        node_indices[i] += (child - node_indices[i]) & split_mask


@inline
def _find_leaves(ensemble: TreeEnsembleView, roots: I64, n_trees: int, features: F64, work: I64) -> None:
    """Overwrite `work[:n_trees]` with the index in `ensemble.nodes` of the row's leaf in each tree."""
    nodes = ensemble.nodes
    is_numeric = not ensemble.has_subsets and not features[ensemble.n_features + _MISSING_COUNT_OFFSET]
    active_trees = get_pointer(work, _GROUP_SIZE)
    active_roots = get_pointer(work, 2 * _GROUP_SIZE)
    active_nodes = get_pointer(work, 3 * _GROUP_SIZE)
    for tree in range(n_trees):
        root = roots[tree]
        active_trees[tree] = tree
        active_roots[tree] = root
        active_nodes[tree] = root
    n_active = n_trees
    while n_active:
        for _ in range(_LEVELS_PER_COMPACTION):
            # A constant argument specializes the inlined loop.
            if is_numeric:
                _descend_one_level(nodes, active_roots, active_nodes, n_active, features, True)
            else:
                _descend_one_level(nodes, active_roots, active_nodes, n_active, features, False)
        # Branch-free compaction: the entry of a tree that reached a leaf is overwritten by the next.
        n_previous = n_active
        n_active = 0
        for i in range(n_previous):
            tree = active_trees[i]
            node_index = active_nodes[i]
            root = active_roots[i]
            work[tree] = node_index
            active_trees[n_active] = tree
            active_roots[n_active] = root
            active_nodes[n_active] = node_index
            n_active += nodes[np.uint64(node_index)].kind != LEAF


@inline
def _add_leaf_values(ensemble: TreeEnsembleView, n_trees: int, leaves: I64, scores: F64) -> None:
    for output in range(ensemble.n_outputs):
        total = scores[output]
        for i in range(n_trees):
            value_row = ensemble.nodes[np.uint64(leaves[i])].child
            total += ensemble.values[value_row * ensemble.n_outputs + output]
        scores[output] = total


@kernel
def predict_rows(
    ensemble: TreeEnsembleView,
    matrix: MatrixView,
    start: int,
    stop: int,
    start_tree: int,
    stop_tree: int,
    scratch: F64,
    out: F64,
    leaves: I32,
) -> None:
    """Add the leaf values of rows `start` to `stop` to `out`, of shape (n_rows, n_outputs).

    If `leaves` is not empty, write node indices to it instead; shape (n_rows, stop_tree - start_tree).
    """
    work = cast_pointer(get_pointer(scratch, 0), np.int64)
    for row in range(start, stop):
        features = _load_row(ensemble, matrix, row, scratch)
        for tree in range(start_tree, stop_tree, _GROUP_SIZE):
            roots = get_pointer(ensemble.roots, tree)
            n_trees = min(_GROUP_SIZE, stop_tree - tree)
            _find_leaves(ensemble, roots, n_trees, features, work)
            for i in range(n_trees if len(leaves) else 0):
                leaves[row * (stop_tree - start_tree) + tree - start_tree + i] = work[i] - roots[i]
            if not len(leaves):
                _add_leaf_values(ensemble, n_trees, work, get_pointer(out, row * ensemble.n_outputs))


@kernel
def predict_single_row(state: SingleRowState) -> None:
    """Add the leaf values of all trees to `state.scores`. A single argument minimizes the call overhead."""
    ensemble = state.ensemble
    work = cast_pointer(state.scratch, np.int64)
    features = _load_row(ensemble, state.matrix, 0, state.scratch)
    for tree in range(0, state.n_trees, _GROUP_SIZE):
        roots = get_pointer(ensemble.roots, tree)
        n_trees = min(_GROUP_SIZE, state.n_trees - tree)
        _find_leaves(ensemble, roots, n_trees, features, work)
        _add_leaf_values(ensemble, n_trees, work, state.scores)
