"""Format 1 upgrades of gradient boosting, BagBoost and imported models."""

from bagboost.persistence.format_1.upgrade import Upgrade
from bagboost.persistence.stored_objects import State, StoredRecord


def _unwrap_single_ensemble(stored: StoredRecord) -> None:
    """Only BagBoost's average had several tree ensembles, and `_build_averaged_booster` replaces it."""
    ensembles = stored.fields["trees"]
    if len(ensembles) == 1:
        stored.fields["trees"] = ensembles[0]


def _build_averaged_booster(stored: StoredRecord) -> None:
    """Replace the stored average by the boosters that it follows from."""
    average = stored.fields.pop("booster")
    fields: State = {"boosters": [], "fallback": None, "init_score": None}
    if stored.fields.get("estimators"):
        fields["boosters"] = [estimator.fields["model"] for estimator in stored.fields["estimators"]]
    elif isinstance(average.fields["trees"], list):  # `federated.shareable` removed the base estimators
        ensembles = average.fields["trees"]
        fields["boosters"] = [
            StoredRecord("Booster", average.fields | {"trees": trees}) for trees in ensembles
        ]
        fields["init_score"] = average.fields["init_score"]
    else:
        fields["fallback"] = average
    stored.fields["model"] = StoredRecord("AveragedBooster", fields)


_GRADIENT_BOOSTING = Upgrade(renamed_fields={"booster": "model", "held_out_curve": "validation_curve"})
_BAGBOOST = Upgrade(restructure=_build_averaged_booster)
_IMPORTED = Upgrade(renamed_fields={"booster": "model", "reads_sparse": "accepts_sparse"})

UPGRADES = {
    "Booster": Upgrade(
        renamed_fields={
            "members": "trees",
            "baseline": "init_score",
            "centre": "center",
            "trees_per_round": "trees_per_iteration",
        },
        restructure=_unwrap_single_ensemble,
    ),
    "GradientBoostingClassifier": _GRADIENT_BOOSTING,
    "GradientBoostingRegressor": _GRADIENT_BOOSTING,
    "BagBoostClassifier": _BAGBOOST,
    "BagBoostRegressor": _BAGBOOST,
    "ImportedClassifier": _IMPORTED,
    "ImportedRegressor": _IMPORTED,
}
