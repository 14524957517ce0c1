"""A model file as the commands use it: the estimator, and metadata about its training file."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator

from bagboost.cli.startup import optimize_imports
from bagboost.cli.support.training_data import TrainingData
from bagboost.data.parsing.formats import TextFormat
from bagboost.data.parsing.locale_inference import FileDialect
from bagboost.data.schema.schema import Schema
from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.model_checks import reject_multi_label
from bagboost.persistence.model_file import load_with_metadata, save
from bagboost.typing import EstimatorLike


@dataclass(frozen=True)
class SavedModel:
    """A fitted estimator with its metadata. A model saved from Python has the defaults."""

    model: Any  # any estimator that a model file can store
    target: str | None = None
    id_columns: Collection[str] = ()
    dialect: FileDialect = field(default_factory=FileDialect)
    protected_columns: Collection[str] = ()
    fit_argument_columns: Mapping[str, str] = field(default_factory=dict)  # sample_weight, groups and time

    @classmethod
    def from_fit(cls, model: EstimatorLike, data: TrainingData) -> "SavedModel":
        """Describe a model fitted on `data`, and store the file's text formats in its schemas."""
        formats = dict(data.dialect.text_formats)
        if data.dialect.missing:
            formats = dict.fromkeys(data.X.columns, TextFormat(data.dialect.missing)) | formats
        if formats:  # in the schemas, they also apply to predictions in Python and ONNX
            _store_text_formats(model, formats, {})
        return cls(
            model,
            target=data.roles.target,
            id_columns=data.roles.ids,
            dialect=data.dialect,
            protected_columns=data.roles.protected,
            fit_argument_columns=data.roles.fit_argument_columns,
        )

    @classmethod
    def load(cls, path: Path, trusted_types: Collection[str]) -> "SavedModel":
        with optimize_imports():  # loading imports the model's modules and the rest of Numba
            model, metadata = load_with_metadata(path, trusted=trusted_types)
        reject_multi_label(model, "The command")
        return cls(
            model,
            target=metadata.get("target"),
            id_columns=metadata.get("id_columns", ()),
            dialect=metadata.get("dialect", FileDialect()),
            protected_columns=metadata.get("protected_columns", ()),
            fit_argument_columns=metadata.get("fit_argument_columns", {}),
        )

    def save(self, path: Path) -> None:
        # These keys are part of the model format.
        metadata = {
            "target": self.target,
            "id_columns": list(self.id_columns),
            "dialect": self.dialect,
            "protected_columns": list(self.protected_columns),
            "fit_argument_columns": self.fit_argument_columns,
        }
        save(self.model, path, metadata=metadata)

    def resolve_target(self, requested_target: str | None) -> str:
        """Return the value of --target, or else the target column of the fit."""
        target = requested_target or self.target
        if target is None:
            raise ValueError("The model does not record its target column; pass --target.")
        return target

    def predict(self, X: pl.DataFrame) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the predictions, and the class probabilities if the model provides them."""
        if not hasattr(self.model, "predict_proba"):
            return np.asarray(self.model.predict(X)), None
        probabilities = self.model.predict_proba(X)
        # The inherited `predict` would compute the probabilities a second time.
        if type(self.model).predict is ClassificationMixin.predict:
            return self.model.decide_labels(probabilities), probabilities
        return np.asarray(self.model.predict(X)), probabilities


def _store_text_formats(
    node: object, formats: Mapping[str, TextFormat], replacements: dict[int, tuple[Schema, Schema]]
) -> None:
    """Store `formats` in every schema reachable from `node`, since base estimators have their own.

    `replacements` maps the id of each old schema to that schema, which keeps the id in use, and its
    replacement. A shared schema thus stays shared.
    """
    if isinstance(node, list | tuple):
        for item in node:
            _store_text_formats(item, formats, replacements)
    elif isinstance(node, BaseEstimator) or is_dataclass(node):
        attributes = vars(node)
        for name, value in list(attributes.items()):
            if isinstance(value, Schema):
                if id(value) not in replacements:
                    replacements[id(value)] = (value, value.copy_with_formats(formats))
                _, attributes[name] = replacements[id(value)]
            else:
                _store_text_formats(value, formats, replacements)
