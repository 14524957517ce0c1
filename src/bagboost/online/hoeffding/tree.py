"""The learning state of one Hoeffding tree."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bagboost.online.hoeffding import layout
from bagboost.online.hoeffding.batch_kernels import add_probabilities, get_thread_scratch, learn_rows
from bagboost.online.hoeffding.layout import TreeView
from bagboost.online.stream.batch import LANES, EncodedBatch
from bagboost.online.stream.mutable_record import MutableRecord, pad_array

_MIN_GROWN_CAPACITY = 32  # leaves


class HoeffdingTreeParams(NamedTuple):
    """The parameters of `HoeffdingTreeClassifier`, as kernels use them."""

    max_leaves: int
    max_depth: int
    grace_period: float
    log_confidence: float  # ln(1 / delta)
    tie_threshold: float
    naive_bayes: bool


def _describe_arrays(
    capacity: int, n_classes: int, n_features: int, n_slots: int
) -> dict[str, tuple[type, tuple[int, ...]]]:
    """Return the dtype and the shape of each array of a tree."""
    return {
        "nodes": (np.int32, (2 * capacity, layout.N_NODE_FIELDS)),
        "thresholds": (np.float64, (2 * capacity,)),
        "slot_goes_left": (np.uint8, (2 * capacity, n_slots)),
        "moments": (np.float64, (capacity, n_classes, layout.N_MOMENTS, n_features)),
        "gaussian_params": (np.float64, (capacity, n_classes, layout.N_GAUSSIAN_PARAMS, n_features)),
        "category_counts": (np.float64, (capacity, n_slots, n_classes + 1)),
        "class_statistics": (np.float64, (capacity, layout.N_CLASS_STATISTICS, n_classes)),
        "leaf_counters": (np.float64, (capacity, layout.N_LEAF_COUNTERS)),
        "majority_classes": (np.int32, (capacity,)),
    }


_ARRAY_NAMES = tuple(_describe_arrays(0, 0, 0, 0))


@dataclass(eq=False)
class HoeffdingTree(MutableRecord):
    """An `OnlineLearner` whose arrays, described in `TreeView`, grow with the leaves, features and slots."""

    params: HoeffdingTreeParams
    n_leaves: int
    nodes: np.ndarray
    thresholds: np.ndarray
    slot_goes_left: np.ndarray
    moments: np.ndarray
    gaussian_params: np.ndarray
    category_counts: np.ndarray
    class_statistics: np.ndarray
    leaf_counters: np.ndarray
    majority_classes: np.ndarray

    def __post_init__(self) -> None:
        capacity, n_classes, _, n_features = self.moments.shape
        n_slots = self.slot_goes_left.shape[1]
        for name, (dtype, shape) in _describe_arrays(capacity, n_classes, n_features, n_slots).items():
            self._copy_checked_array(name, dtype, *shape)
        self._check_consistency(type(self.n_leaves) is int and 0 < self.n_leaves <= capacity, "n_leaves")
        self._check_consistency(n_classes > 0 and n_features % LANES == 0, "shape")
        is_valid_class = (self.majority_classes >= -1) & (self.majority_classes < n_classes)
        self._check_consistency(is_valid_class.all(), "majority_classes")

        n_nodes = 2 * self.n_leaves - 1
        features, children, kinds, _ = self.nodes[:n_nodes].T
        has_valid_children = (children > np.arange(n_nodes)) & (children < n_nodes - 1)
        is_valid_branch = has_valid_children & (features >= 0) & (features < n_features)
        is_valid_leaf = (children >= 0) & (children < self.n_leaves)
        self._check_consistency(np.where(kinds == layout.LEAF, is_valid_leaf, is_valid_branch).all(), "nodes")

    @classmethod
    def create_empty(cls, params: HoeffdingTreeParams, n_classes: int) -> Self:
        tree = cls.__new__(cls)  # skips the validation
        for name, (dtype, shape) in _describe_arrays(1, n_classes, 0, 0).items():
            setattr(tree, name, np.zeros(shape, dtype))
        tree.params = params
        tree.n_leaves = 1
        tree.majority_classes[0] = -1
        tree.leaf_counters[0, layout.NEXT_SPLIT_ATTEMPT] = params.grace_period
        return tree

    @property
    def is_fitted(self) -> bool:
        return self.majority_classes[0] >= 0

    def clone_unfitted(self, seed: int) -> Self:
        return self.create_empty(self.params, self.moments.shape[1])

    def learn_batch(
        self, batch: EncodedBatch, start: int, weights: np.ndarray, error_costs: np.ndarray
    ) -> np.ndarray:
        predictions = np.zeros(len(batch), np.int32)
        scratch = get_thread_scratch(batch)
        while start < len(batch):
            if self.n_leaves == len(self.majority_classes) or not self._has_shape_of(batch):
                self._grow_arrays(batch)
            try:
                start = learn_rows(self._view, scratch, batch.view, start, weights, error_costs, predictions)
            finally:
                self.n_leaves = self._view.n_leaves
        return predictions

    def predict_proba(self, batch: EncodedBatch) -> np.ndarray:
        probabilities = np.zeros((len(batch), batch.n_classes))
        self.add_probabilities(batch, 1.0, probabilities.ravel())
        return probabilities

    def add_probabilities(self, batch: EncodedBatch, weight: float, out: np.ndarray) -> None:
        """Add `weight` times the class probabilities to `out`, a flattened array of layout [row, class]."""
        if not self._has_shape_of(batch):  # an interrupted batch added features before this tree learned it
            self._grow_arrays(batch)
        add_probabilities(self._view, get_thread_scratch(batch), batch.view, weight, out)

    def _has_shape_of(self, batch: EncodedBatch) -> bool:
        _, n_classes, _, n_features = self.moments.shape
        return (
            n_classes == batch.n_classes
            and n_features == batch.values.shape[1]
            and self.slot_goes_left.shape[1] == len(batch.slot_columns)
        )

    def _grow_arrays(self, batch: EncodedBatch) -> None:
        """Pad the arrays for the features and slots of `batch`, and for more leaves if they are full."""
        capacity, n_classes, _, n_tree_features = self.moments.shape
        n_features = batch.values.shape[1]
        n_slots = len(batch.slot_columns)
        if self.n_leaves == capacity:
            capacity = min(max(2 * capacity, _MIN_GROWN_CAPACITY), max(self.params.max_leaves, capacity) + 1)
        is_superset = n_features >= n_tree_features and n_slots >= self.slot_goes_left.shape[1]
        self._check_consistency(
            batch.n_classes == n_classes and n_features % LANES == 0 and is_superset, "features"
        )
        arrays = {
            name: pad_array(getattr(self, name), shape)
            for name, (_, shape) in _describe_arrays(capacity, n_classes, n_features, n_slots).items()
        }
        vars(self).pop("_view", None)
        vars(self).update(arrays)

    @cached_property
    def _view(self) -> TreeView:
        capacity, n_classes, _, n_features = self.moments.shape
        return TreeView(
            **{name: getattr(self, name) for name in _ARRAY_NAMES},
            **self.params._asdict(),
            n_classes=n_classes,
            n_features=n_features,
            n_slots=self.slot_goes_left.shape[1],
            n_leaves=self.n_leaves,
            capacity=capacity,
        )
