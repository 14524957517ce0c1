"""Where `bagboost fit` stores the rows and trains: in memory, on disk or on a cluster."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Any

import joblib
import polars as pl
from sklearn.base import is_classifier

from bagboost.cli.support.estimator_factory import replace_parameter_value
from bagboost.cli.support.memory_limits import estimate_max_concurrent_fits, fits_in_memory
from bagboost.estimators.boosting.gradient_boosting import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from bagboost.typing import EstimatorLike

if TYPE_CHECKING:
    import dask.dataframe as dd


class Storage(Enum):
    """Where the training rows are during the fit."""

    MEMORY = auto()
    DISK = auto()
    WORKERS = auto()


@dataclass(frozen=True)
class ExecutionPlan:
    """The values of --stream, --scheduler and --checkpoint."""

    stream: bool | None = None
    scheduler: str | None = None
    checkpoint: Path | None = None

    def select_storage(self, source: str) -> Storage:
        """Choose where to store the table at `source`."""
        path = Path(source).expanduser()
        if self.scheduler and path.is_dir():
            return Storage.WORKERS
        is_streamed = self.stream
        if is_streamed is None:
            is_streamed = (path.is_file() or path.is_dir()) and not fits_in_memory(path)
        if self.scheduler and (is_streamed or self.checkpoint):
            reason = "which is too large for memory" if is_streamed else "and cannot keep a checkpoint"
            raise ValueError(
                f"With a single file, --scheduler sends every worker the full table, {reason}. Remove "
                "--scheduler, or pass a directory of Parquet files to partition the rows among the workers."
            )
        return Storage.DISK if is_streamed else Storage.MEMORY

    def fit_model(
        self,
        model: Any,
        X: "pl.DataFrame | dd.DataFrame",
        y: pl.Series | str,
        fit_arguments: Mapping[str, pl.Series | str],
    ) -> None:
        """Fit `model` in place. With a Dask frame, `y` and the `fit_arguments` are column names."""
        keywords: dict[str, Any] = dict(fit_arguments)
        if self.checkpoint:
            keywords["checkpoint"] = self.checkpoint
        if self.scheduler:
            from bagboost.dask import fit

            fit(model, X, y, client=self.scheduler, **keywords)
        else:
            assert isinstance(X, pl.DataFrame)
            assert isinstance(y, pl.Series)
            _fit_locally(model, X, y, keywords)


def _fit_locally(model: EstimatorLike, X: pl.DataFrame, y: pl.Series, keywords: Mapping[str, object]) -> None:
    """Fit with as many threads as memory allows, since each fits its own base estimator.

    The fitted model does not depend on the thread count.
    """
    n_classes = y.n_unique() if is_classifier(model) else 1
    n_threads = estimate_max_concurrent_fits(X.height, X.width, n_classes)
    # The threads of a single booster divide the rows among them, so they need no additional memory.
    is_single_booster = isinstance(model, GradientBoostingClassifier | GradientBoostingRegressor)
    has_automatic_n_jobs = model.get_params(deep=False).get("n_jobs", 1) is None
    if is_single_booster or not has_automatic_n_jobs or n_threads >= joblib.cpu_count():
        model.fit(X, y, **keywords)
        return
    model.set_params(n_jobs=n_threads).fit(X, y, **keywords)
    replace_parameter_value(model, "n_jobs", n_threads, None)
