"""Inspection of saved model files."""

import bagboost
from bagboost.persistence.container import read_container


def list_custom_attributes(model, path):
    """Save `model`, and return the attributes of it and of its base estimators that no format table lists."""
    bagboost.save(model, path)
    _, document, _ = read_container(path)
    estimators = [entry for entry in document["objects"] if entry["kind"] == "estimator"]
    return [name for entry in estimators for name in entry["fields"] if name.endswith("_")]
