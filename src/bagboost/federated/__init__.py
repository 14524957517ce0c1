"""Training one model across parties that have different rows, without sending the rows."""

from bagboost.exceptions import FederationError
from bagboost.federated.coordinator import fit
from bagboost.federated.model_fusion import FusedClassifier, FusedRegressor, fuse, shareable
from bagboost.federated.party import Party

__all__ = ["FederationError", "FusedClassifier", "FusedRegressor", "Party", "fit", "fuse", "shareable"]
