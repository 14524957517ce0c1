"""`bagboost compare`: cross-validate several methods on the same folds."""

from dataclasses import replace

import numpy as np

from bagboost.cli.arguments import TaskName
from bagboost.cli.output import Reporter
from bagboost.cli.support.column_roles import ColumnRoles
from bagboost.cli.support.estimator_factory import build_estimator, check_method
from bagboost.cli.support.training_data import read_training_data
from bagboost.data.dataset import Dataset
from bagboost.engine.numeric.random import derive_seed
from bagboost.estimators.combiners.bucket_of_models import BucketOfModelsClassifier, BucketOfModelsRegressor
from bagboost.io.options import ReadOptions
from bagboost.meta.model_selection.leaderboard import CandidatePredictions, build_leaderboard
from bagboost.meta.model_selection.out_of_fold import Candidate, CrossValidator
from bagboost.metrics import Metric, get_metric
from bagboost.parallel.fit_context import FitContext
from bagboost.warmup import warm_up_kernels

DEFAULT_METHODS = (
    "bagboost",
    "gradient-boosting",
    "random-forest",
    "extra-trees",
    "bagging",
    "adaboost",
    "decision-tree",
)
_FOLD_SEED_LABELS = (1, 0)


def run_compare(
    source: str,
    read_options: ReadOptions,
    roles: ColumnRoles,
    reporter: Reporter,
    *,
    methods: list[str],
    task: TaskName | None,
    metric_name: str | None,
    cv: int,
    time_limit: float | None,
) -> None:
    """Print the leaderboard of `methods` on the table at `source`."""
    for method in methods:
        check_method(method)
    data = read_training_data(source, read_options, roles, task)
    defaults = {
        "random_state": 0,
        "time_limit": time_limit,
        "categorical_features": data.categorical_features or "auto",
        "text_features": data.text_features or "auto",
    }
    candidates = [
        Candidate(method, build_estimator(method, data.task, {}, defaults))
        for method in dict.fromkeys(methods)
    ]

    # A bucket of models validates `cv` and encodes the rows as a comparison needs them.
    bucket_class = BucketOfModelsClassifier if data.task == "classification" else BucketOfModelsRegressor
    bucket = bucket_class(cv=cv)
    row_arguments = (data.fit_arguments.get(name) for name in ("sample_weight", "groups", "time"))
    dataset = bucket.build_dataset(data.X, data.y, *row_arguments)
    metric = get_metric(metric_name, dataset.classes)
    context = FitContext.from_current_scope(
        derive_seed(*_FOLD_SEED_LABELS), bucket.count_threads(), verbose=not reporter.as_json
    )
    # The times are comparable only if every method fits every fold, with nothing left to compile.
    cross_validator = replace(CrossValidator.from_cv(cv, dataset, context), reuses_stored_predictions=False)
    warm_up_kernels()
    finished = _cross_validate_methods(cross_validator, candidates, reporter)
    _print_leaderboard(finished, dataset, metric, data.task, reporter)


def _cross_validate_methods(
    cross_validator: CrossValidator, candidates: list[Candidate], reporter: Reporter
) -> list[Candidate]:
    """Cross-validate one candidate at a time, and return those that finished. Raise if none did."""
    finished = []
    with cross_validator.context.track_iterations(len(candidates), "methods") as progress:
        for candidate in candidates:
            try:
                cross_validator.compute_oof_predictions([candidate])
                finished.append(candidate)
            except ValueError as error:
                if candidate is candidates[-1] and not finished:
                    raise
                reporter.print_notice(str(error))
            except KeyboardInterrupt:
                if not finished:
                    raise
                reporter.print_notice(f"Interrupted; comparing the {len(finished)} method(s) that finished.")
                break
            progress.finish_iteration()
    return finished


def _print_leaderboard(
    candidates: list[Candidate], dataset: Dataset, metric: Metric, task: TaskName, reporter: Reporter
) -> None:
    is_predicted = ~np.isnan(candidates[0].get_oof_predictions()[:, 0])
    metadata = dataset.metadata.take_rows(dataset.collective, is_predicted)
    predictions = [
        CandidatePredictions(
            candidate.name,
            candidate.get_oof_predictions()[is_predicted],
            fit_seconds=candidate.fit_seconds,
            predict_seconds=candidate.predict_seconds,
        )
        for candidate in candidates
    ]
    leaderboard = build_leaderboard(predictions, None, metadata, metric)
    score = metric.evaluate(metadata.y, predictions[0].predictions, dataset.n_classes, metadata.weights)
    reporter.print_result(
        f"{leaderboard}\nThe constant baseline scores {score.baseline:.4g}; lower is better.",
        task=task,
        metric=leaderboard.metric,
        n_rows=leaderboard.n_rows,
        methods=[
            {field: value for field, value in entry._asdict().items() if field != "weight"}
            for entry in leaderboard.members
        ],
        baseline=score.baseline,
        verdict=leaderboard.verdict,
    )
