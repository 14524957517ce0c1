"""The columns and the categorical splits that scikit-learn's tree models have in common."""

import numpy as np
from sklearn.preprocessing import OrdinalEncoder

from bagboost.exceptions import UnsupportedModelError
from bagboost.persistence.importers.parsed_model import ExternalModel, InputColumns


class SklearnColumns:
    """The input columns of `model`, whose `encoder` is None unless it has categorical columns.

    The encoder gives None a code like any category, whereas bagboost reads None as a missing value.
    """

    def __init__(self, model: ExternalModel, encoder: OrdinalEncoder | None = None) -> None:
        self._is_none_by_column: dict[int, np.ndarray] = {}  # masks over the encoder's codes
        categories_by_column = {}
        if encoder is not None:
            categorical_columns = np.flatnonzero(model.is_categorical_).tolist()
            for column, encoder_categories in zip(categorical_columns, encoder.categories_, strict=True):
                # NaN, which is unequal to itself, is the last category, so omitting it shifts no code.
                categories = [category for category in encoder_categories.tolist() if category == category]
                self._is_none_by_column[column] = np.array(
                    [category is None for category in categories], bool
                )
                categories_by_column[column] = [category for category in categories if category is not None]
        names = model.feature_names_in_.tolist() if hasattr(model, "feature_names_in_") else None
        self.input_columns = InputColumns(model.n_features_in_, names, categories_by_column)

    def count_codes(self, column: int) -> int:
        """Return the number of codes that the encoder gives `column`."""
        return len(self._is_none_by_column[column])

    def convert_split(self, column: int, code_goes_left: np.ndarray, missing_goes_left: bool) -> np.ndarray:
        """Convert a mask over the encoder's codes to a categorical split for `TreeEnsembleBuilder`."""
        is_none = self._is_none_by_column[column]
        if (code_goes_left[is_none] != missing_goes_left).any():
            names = self.input_columns.names
            raise UnsupportedModelError(
                f"it distinguishes None from NaN in the column {names[column] if names else column!r}; "
                "replace None by a string and fit it again"
            )
        return ~np.append(missing_goes_left, code_goes_left[~is_none])
