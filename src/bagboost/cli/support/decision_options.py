"""`--positive`, `--cost` and `--protected`: validated before fitting, applied afterwards."""

from dataclasses import dataclass

import numpy as np

from bagboost.cli.support.column_validation import match_class_labels
from bagboost.cli.support.training_data import TrainingData
from bagboost.data.containers.column_readers import read_series
from bagboost.data.targets import encode_classes, format_classes
from bagboost.diagnostics.evaluation.fairness_metrics import encode_protected_groups
from bagboost.meta.calibration.decision_threshold import has_implicit_positive_class, parse_cost
from bagboost.typing import EstimatorLike, Label


@dataclass(frozen=True)
class DecisionOptions:
    """The arguments of a classifier's `decide`."""

    positive: Label | None = None
    cost: dict[str, float] | None = None

    @classmethod
    def from_flags(cls, positive: str | None, cost: str | None, data: TrainingData) -> "DecisionOptions":
        """Parse --positive and --cost, and validate them and the --protected columns against `data`."""
        for name, column in data.protected_columns.items():
            encode_protected_groups(read_series(column, name), f"The --protected column {name!r}")
        if data.task != "classification":
            if positive is not None or cost is not None:
                raise ValueError(
                    "--positive and --cost apply only to classification; remove them or pass "
                    "--task classification."
                )
            return cls()
        y = data.y.filter(data.weights > 0)
        classes, _ = encode_classes(y, len(y))
        if positive is not None:
            return cls(find_positive_class(positive, classes), _parse_cost_flag(cost))
        is_required_by_cost = cost is not None and not has_implicit_positive_class(classes)
        if is_required_by_cost or (data.protected_columns and len(classes) != 2):
            flag = "--protected" if cost is None else "--cost"
            raise ValueError(f"{flag} requires --positive, one of {format_classes(classes)}.")
        return cls(None, _parse_cost_flag(cost))

    def apply_to(self, model: EstimatorLike) -> None:
        """Set the positive class and decision threshold of the fitted `model`, if requested."""
        if self.positive is not None or self.cost:
            model.decide(self.positive, cost=self.cost)


def find_positive_class(text: str, classes: np.ndarray) -> Label:
    """Return the label in `classes` that the value of --positive denotes."""
    (index,) = match_class_labels(np.array([text], object), classes)
    if index < 0:
        raise ValueError(f"--positive must be one of the classes {format_classes(classes)}; got {text!r}.")
    return classes.tolist()[index]


def _parse_cost_flag(text: str | None) -> dict[str, float] | None:
    if text is None:
        return None
    error = ValueError(
        "--cost takes the costs of a false negative and a false positive, both above 0, as in "
        f"--cost fn=5,fp=1; got {text!r}."
    )
    pairs = [assignment.split("=") for assignment in text.lower().split(",")]
    try:
        cost = {name.strip(): float(value) for name, value in pairs}
        parse_cost(cost)
    except ValueError:
        raise error from None
    if len(cost) < len(pairs):  # a name is repeated
        raise error
    return cost
