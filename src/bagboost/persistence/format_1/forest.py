"""Format 1 upgrades of decision trees and forests."""

from bagboost.persistence.format_1.upgrade import Upgrade, extract_record
from bagboost.persistence.stored_objects import StoredRecord


def _extract_forest_model(stored: StoredRecord) -> None:
    """Format 1 stored the trees and the leaves' sampled targets as attributes of the estimator."""
    if "leaf_targets" in stored.fields:
        stored.fields["leaf_samples"] = extract_record(
            stored, "LeafSamples", "targets", indices="leaf_targets"
        )
    stored.fields["model"] = extract_record(stored, "ForestModel", "trees leaf_samples")


UPGRADES = {
    "DecisionTreeClassifier": Upgrade(restructure=_extract_forest_model),
    "DecisionTreeRegressor": Upgrade(restructure=_extract_forest_model),
    "RandomForestClassifier": Upgrade(restructure=_extract_forest_model),
    "RandomForestRegressor": Upgrade(restructure=_extract_forest_model),
    "ExtraTreesClassifier": Upgrade(restructure=_extract_forest_model),
    "ExtraTreesRegressor": Upgrade(restructure=_extract_forest_model),
}
