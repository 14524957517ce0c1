import pytest
from support.diagnostics_data import fit_cost_sensitive_classifier


@pytest.fixture(scope="module")
def model():
    return fit_cost_sensitive_classifier()
