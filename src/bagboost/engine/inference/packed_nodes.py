"""Routing rows through the lower part of a large tree, below the exits of `simd_traversal.py`.

Each node is packed into one int64 *word*, `child << 32 | column << 16 | span << 8 | low`. A row whose bin in
`column` is from `low` to `low + span`, modulo 256, goes to word `child + 1`, and any other row to `child`.
Only a leaf has span 255, and it leads to itself.
"""

from bagboost.engine.inference.simd_traversal import find_next_run
from bagboost.engine.jit.decorators import I64, U8, helper, inline, int64
from bagboost.engine.jit.pointers import get_pointer
from bagboost.engine.matrix.matrix_reader import BLOCK_SIZE
from bagboost.engine.model.nodes import LEAF, MISSING_RIGHT, SUBSET, Nodes

MAX_PACKED_COLUMNS = 1 << 16
WORK_SIZE = 3 * BLOCK_SIZE  # of the `work` array of `descend_to_leaves`

_CHILD_SHIFT = 32
_COLUMN_SHIFT = 16
_SPAN_SHIFT = 8
_COLUMN_MASK = MAX_PACKED_COLUMNS - 1
_MAX_BIN = 255
_SPAN_BITS = _MAX_BIN << _SPAN_SHIFT
_LEVELS_PER_COMPACTION = 3


@inline
def _pack_node(child: int, column: int, low: int, high: int) -> int:
    return child << _CHILD_SHIFT | column << _COLUMN_SHIFT | (high - low) << _SPAN_SHIFT | low & _MAX_BIN


@inline
def get_leaf_index(word: int) -> int:
    """Return the node index of the leaf that `word` encodes."""
    return (word >> _CHILD_SHIFT) + 1


@inline
def _is_split(word: int) -> bool:
    return word & _SPAN_BITS != _SPAN_BITS


@helper
def pack_tree(nodes: Nodes, n_nodes: int, words: I64) -> int:
    """Overwrite `words` with a tree whose thresholds are bins, and return the number of words.

    Node i becomes word i. A subset split becomes a chain of range tests, whose extra words follow the nodes.
    """
    n_words = n_nodes
    for index in range(n_nodes - 1, -1, -1):
        node = nodes[index]
        child = int64(node.child)
        column = int64(node.feature)
        threshold = int64(node.threshold)
        if node.kind == LEAF:
            words[index] = _pack_node(index - 1, 0, 0, _MAX_BIN)
        elif node.kind != SUBSET:
            high = _MAX_BIN + 1 if node.kind == MISSING_RIGHT else _MAX_BIN  # 256 wraps to the missing bin
            # A split that sends no bin right is replaced by its left child.
            words[index] = (
                _pack_node(child, column, threshold + 1, high) if threshold < high else words[child]
            )
        else:
            words[index] = words[child]
            run_stop = 0
            while threshold >> run_stop:
                run_start, run_stop = find_next_run(threshold, run_stop)
                words[n_words] = words[index]
                words[n_words + 1] = words[child + 1]
                words[index] = _pack_node(n_words, column, run_start, run_stop - 1)
                n_words += 2
    return n_words


@inline
def descend_to_leaves(words: I64, exit_words: I64, exits: U8, bins: U8, n_rows: int, work: I64) -> None:
    """Overwrite `work[row]` with the word of each row's leaf, starting from `exit_words[exits[row]]`.

    `bins` has shape (n_columns, BLOCK_SIZE). All rows descend together, so that their cache misses overlap.
    Those that reach a leaf are removed by branch-free compaction.
    """
    active_words = get_pointer(work, BLOCK_SIZE)
    active_rows = get_pointer(work, 2 * BLOCK_SIZE)
    n_active = 0
    for row in range(n_rows):
        word = exit_words[exits[row]]
        work[row] = word
        active_words[n_active] = word
        active_rows[n_active] = row
        n_active += _is_split(word)
    while n_active:
        for _ in range(_LEVELS_PER_COMPACTION):
            for i in range(n_active):
                word = active_words[i]
                column = word >> _COLUMN_SHIFT & _COLUMN_MASK
                # The lowest byte of `word` is `low`, and the mask discards the others.
                distance = (bins[column * BLOCK_SIZE + active_rows[i]] - word) & _MAX_BIN
                is_in_range = distance <= word >> _SPAN_SHIFT & _MAX_BIN
                active_words[i] = words[(word >> _CHILD_SHIFT) + is_in_range]
        n_previous = n_active
        n_active = 0
        for i in range(n_previous):
            word = active_words[i]
            row = active_rows[i]
            work[row] = word
            active_words[n_active] = word
            active_rows[n_active] = row
            n_active += _is_split(word)
