import numpy as np
import pytest

from bagboost.engine.matrix.derived_features import OBLIQUE_SOURCE, TERM, DerivedFeature, DerivedFeatures


@pytest.mark.parametrize(("source", "start", "size"), [(-1, 0, 0), (0, -1, 2), (0, 2, 2), (0, 0, -1)])
def test_term_with_invalid_index_is_rejected(source, start, size):
    terms = np.array([(0, 1, source, start, size, 1)], TERM)
    with pytest.raises(ValueError, match=r"Term 0 .* out of range"):
        DerivedFeatures.from_features([DerivedFeature(OBLIQUE_SOURCE, np.zeros(3), terms)])
