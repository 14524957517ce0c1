"""The memory layout of a histogram.

**Channels.** The statistics of a row, a bin or a node are `n_channels` quantized int64 values::

    channel 0        count << count_shift | sum_hessians
    channel 1 + k    sum_gradients of output k
    last channel     0, if it is needed to make `n_channels` even

All outputs share one Hessian. With one output, a single 128-bit addition updates the count and both sums.
Integer sums are exact, so they do not depend on the order of rows or on their division into shards.

**Cells, tiles and planes.** A cell is a pair of channels for one bin of one feature. A tile holds the cells
of `TILE_WIDTH` features as [bin, feature]: it fits the L1 cache, and the split search scans it with one
feature per SIMD lane. A plane holds all tiles for one pair of channels. The index of a value is::

    channel // 2 * plane_size + 2 * (feature.first_cell + TILE_WIDTH * bin) + channel % 2

**Row encodings.** A feature is stored in one of three ways. All are exact, so the choice never changes a
model.

- Dense: one byte per row. `TILE_WIDTH` bytes form a row word, which updates one tile.
- Bundled: features with few bins share a byte that holds their joint bin. The joint histogram is
  marginalized afterwards, so unlike in LightGBM's bundles the features need not be mutually exclusive.
- Sparse: only the rows outside the default bin are stored. That bin is the node's sum minus the other bins.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeAlias

import numpy as np

from bagboost.engine.binning.bin_mapper import BinMapper
from bagboost.engine.jit.decorators import inline
from bagboost.engine.jit.struct import Struct

N_BIN_VALUES = 256  # a bin index is one byte; bin 0 of a numeric feature holds the missing values
TILE_WIDTH = 8  # features per tile, and bytes per row word
BIN_STRIDE = 2 * TILE_WIDTH  # int64 values between consecutive bins of a feature

# Marginalizing a bundle is a cost per node and joint bin, which only many rows amortize.
_MIN_ROWS_PER_JOINT_BIN = 256
_MAX_BUNDLES_PER_FEATURE = 0.75  # bundling is used only if it saves a quarter of the bytes

FEATURE_INFO = np.dtype(
    [
        ("first_cell", "i8"),  # the cell of bin 0
        ("n_bins", "i4"),
        ("tile", "i4"),
        ("default_bin", "i4"),  # -1 unless the feature is sparse
        ("is_categorical", "i4"),
    ]
)
TILE_INFO = np.dtype(
    [
        ("first_cell", "i8"),
        ("n_bins", "i4"),  # the maximum over its features
        ("is_sparse", "i4"),
        ("features", "i4", TILE_WIDTH),  # padded with -1
    ]
)
# The cell of a joint bin, and a cell of a bundled feature to which it is added.
BUNDLE_MAPPING = np.dtype([("joint_cell", "i8"), ("feature_cell", "i8")])

FeatureInfo: TypeAlias = Any  # one `FEATURE_INFO` record
FeatureInfos: TypeAlias = Annotated[Any, FEATURE_INFO]
TileInfos: TypeAlias = Annotated[Any, TILE_INFO]
BundleMappings: TypeAlias = Annotated[Any, BUNDLE_MAPPING]


@inline
def make_hessian_mask(count_shift: int) -> int:
    """Return the bit mask that extracts `sum_hessians` from channel 0."""
    return (1 << count_shift) - 1


@dataclass
class RowWord:
    """Up to `TILE_WIDTH` bytes of each row, and the tile that they update."""

    first_cell: int
    bundles: list[list[int]]  # the features of each byte; one, if it is not shared


@dataclass
class HistogramLayout:
    """The cells and the row encoding of every feature. It does not depend on the number of outputs."""

    features: np.ndarray = field(default_factory=lambda: np.empty(0, FEATURE_INFO))
    tiles: np.ndarray = field(default_factory=lambda: np.empty(0, TILE_INFO))
    bundle_mappings: np.ndarray = field(default_factory=lambda: np.empty(0, BUNDLE_MAPPING))
    words: list[RowWord] = field(default_factory=list)
    n_cells: int = 0  # per plane

    def append_features(self, bin_mappers: Sequence[BinMapper], n_rows: int) -> "HistogramLayout":
        """Return a copy with more features. `n_rows` is the number of rows in all shards."""
        new_features = [
            (0, mapper.n_bins, 0, mapper.default_bin, mapper.edges is None) for mapper in bin_mappers
        ]
        layout = HistogramLayout(
            features=np.concatenate([self.features, np.array(new_features, FEATURE_INFO)]),
            tiles=self.tiles,
            bundle_mappings=self.bundle_mappings,
            words=list(self.words),
            n_cells=self.n_cells,
        )
        layout._allocate_cells(range(len(self.features), len(layout.features)), n_rows)
        return layout

    def _allocate_cells(self, features: range, n_rows: int) -> None:
        bin_counts = self.features["n_bins"].tolist()
        is_sparse = self.features["default_bin"] >= 0
        # A tile is as long as its longest feature, so features with similar bin counts go together.
        sorted_features = sorted(features, key=bin_counts.__getitem__)
        dense_features = [feature for feature in sorted_features if not is_sparse[feature]]
        sparse_features = [feature for feature in sorted_features if is_sparse[feature]]

        max_joint_bins = min(N_BIN_VALUES, n_rows // _MIN_ROWS_PER_JOINT_BIN)
        bundles = _bundle_features(dense_features, bin_counts, max_joint_bins)
        if len(bundles) > _MAX_BUNDLES_PER_FEATURE * len(dense_features):
            bundles = [[feature] for feature in dense_features]
        unbundled_features = [bundle[0] for bundle in bundles if len(bundle) == 1]
        shared_bundles = [bundle for bundle in bundles if len(bundle) > 1]

        for first_cell, tile_features in self._add_tiles(unbundled_features):
            self.words.append(RowWord(first_cell, [[feature] for feature in tile_features]))
        self._add_tiles([feature for bundle in shared_bundles for feature in bundle])
        self._add_tiles(sparse_features, is_sparse=True)
        for start in range(0, len(shared_bundles), TILE_WIDTH):
            self._add_bundled_word(shared_bundles[start : start + TILE_WIDTH], bin_counts)

    def _add_tiles(self, features: list[int], is_sparse: bool = False) -> list[tuple[int, list[int]]]:
        """Allocate tiles for `features`, and return the first cell and the features of each."""
        added_tiles = []
        tiles = np.zeros(math.ceil(len(features) / TILE_WIDTH), TILE_INFO)
        for index in range(len(tiles)):
            tile_features = features[index * TILE_WIDTH : (index + 1) * TILE_WIDTH]
            padding = [-1] * (TILE_WIDTH - len(tile_features))
            n_bins = int(self.features["n_bins"][tile_features].max())
            tiles[index] = (self.n_cells, n_bins, is_sparse, tile_features + padding)
            self.features["first_cell"][tile_features] = range(
                self.n_cells, self.n_cells + len(tile_features)
            )
            self.features["tile"][tile_features] = len(self.tiles) + index
            added_tiles.append((self.n_cells, tile_features))
            self.n_cells += n_bins * TILE_WIDTH
        self.tiles = np.concatenate([self.tiles, tiles])
        return added_tiles

    def _add_bundled_word(self, bundles: list[list[int]], bin_counts: list[int]) -> None:
        """Allocate a tile of joint bins, and map its cells to those of the bundled features."""
        shapes = [[bin_counts[feature] for feature in bundle] for bundle in bundles]
        mappings = [self.bundle_mappings]
        for byte_index, (bundle, shape) in enumerate(zip(bundles, shapes, strict=True)):
            joint_bins = np.arange(math.prod(shape))
            for feature, bins in zip(bundle, np.unravel_index(joint_bins, shape), strict=True):
                mapping = np.empty(len(joint_bins), BUNDLE_MAPPING)
                mapping["joint_cell"] = self.n_cells + TILE_WIDTH * joint_bins + byte_index
                mapping["feature_cell"] = self.features["first_cell"][feature] + TILE_WIDTH * bins
                mappings.append(mapping)
        self.bundle_mappings = np.concatenate(mappings)
        self.words.append(RowWord(self.n_cells, bundles))
        self.n_cells += max(map(math.prod, shapes)) * TILE_WIDTH


def _bundle_features(features: list[int], bin_counts: list[int], max_joint_bins: int) -> list[list[int]]:
    """Group consecutive features while the product of their bin counts is at most `max_joint_bins`."""
    bundles: list[list[int]] = []
    n_joint_bins = max_joint_bins + 1
    for feature in features:
        if n_joint_bins * bin_counts[feature] > max_joint_bins:
            bundles.append([])
            n_joint_bins = 1
        bundles[-1].append(feature)
        n_joint_bins *= bin_counts[feature]
    return bundles


class HistogramLayoutView(Struct):
    """A `HistogramLayout` for kernels, with the number of channels fixed."""

    n_channels: int
    plane_size: int  # int64 values per plane
    size: int  # int64 values per histogram
    features: FeatureInfos
    n_tiles: int
    tiles: TileInfos
    n_bundle_mappings: int
    bundle_mappings: BundleMappings

    def __init__(self, layout: HistogramLayout, n_outputs: int) -> None:
        n_planes = n_outputs // 2 + 1
        super().__init__(
            n_channels=2 * n_planes,
            plane_size=2 * layout.n_cells,
            size=2 * n_planes * layout.n_cells,
            features=layout.features,
            n_tiles=len(layout.tiles),
            tiles=layout.tiles,
            n_bundle_mappings=len(layout.bundle_mappings),
            bundle_mappings=layout.bundle_mappings,
        )
