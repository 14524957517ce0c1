import numpy as np
from numpy.testing import assert_array_equal
from scipy import sparse

from bagboost.engine.numeric.sparse_transpose import transpose_sparse


def test_transpose_matches_scipy():
    csr = sparse.random_array((40, 30), density=0.2, format="csr", rng=0)
    starts, rows, permutation = transpose_sparse(
        csr.indptr.astype(np.int64), csr.indices.astype(np.int32), 30
    )
    expected = csr.tocsc()
    assert_array_equal(starts, expected.indptr)
    assert_array_equal(rows, expected.indices)
    assert_array_equal(csr.data[permutation], expected.data)
