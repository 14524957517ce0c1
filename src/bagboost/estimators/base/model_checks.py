"""Checks for functions that take a fitted estimator of any library."""

import numpy as np

from bagboost.exceptions import UnsupportedModelError


def reject_multi_label(model: object, function_name: str) -> None:
    """Raise `UnsupportedModelError` for a classifier whose `classes_` has one array per target."""
    classes = getattr(model, "classes_", None)
    if isinstance(classes, list) and np.ndim(classes[0]):
        raise UnsupportedModelError(
            f"{function_name} takes a model of one target, but this {type(model).__name__} predicts several "
            f"columns of classes ({len(classes)}). Fit a model to each column."
        )
