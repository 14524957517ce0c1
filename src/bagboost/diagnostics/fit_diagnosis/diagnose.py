"""The diagnosis of underfitting and overfitting, from the changes that reduce a model's held-out loss."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal

from bagboost.diagnostics.evaluation.leakage import Leak, compute_univariate_scores, find_leaks
from bagboost.diagnostics.evaluation_context import EvaluationContext
from bagboost.diagnostics.fit_diagnosis.parameter_variants import (
    Direction,
    ParameterVariant,
    list_parameter_variants,
)
from bagboost.diagnostics.fit_diagnosis.trials import Trial, TrialRunner
from bagboost.diagnostics.formatting import draw_bars, format_value
from bagboost.diagnostics.result import Columns, Result
from bagboost.diagnostics.sampling import Z_95
from bagboost.metrics import ACCURACY
from bagboost.typing import ArrayLike, EstimatorLike, TableLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Verdict = Literal["underfit", "overfit", "balanced", "no signal"]

_MIN_SIGNAL_Z_SCORE = 3.0
_MIN_RELATIVE_GAIN = 0.1
_NEGLIGIBLE_LOSS_RATIO = 0.02
_VERDICT_DESCRIPTIONS = {
    "underfit": "The model is too simple: it misses patterns that these rows hold.",
    "overfit": "The model has learned noise in its training rows, which costs it on new ones.",
    "balanced": "No simpler or richer version that was tried did clearly better on held-out rows.",
    "no signal": "Nothing that was tried predicts held-out rows better than guessing.",
}


@dataclass(frozen=True, repr=False)
class Diagnosis(Result):
    """Whether a model underfits or overfits, and the evidence, as returned by `diagnose`.

    The properties `verdict` and `remedy` hold the conclusion. Lower losses are better.

    Attributes
    ----------
    metric : str
        The name of the loss: the Brier score or the squared error; the error rate for a classifier without
        probabilities; the pinball loss for quantiles; the deviance for Poisson, gamma and Tweedie losses.
    held_out_loss : float
        The model's loss on held-out rows.
    training_loss : float
        Its loss on training rows; NaN if the rows were new to the model.
    guessing_loss : float
        The held-out loss of the best constant prediction.
    signal : float
        The z-score of the correlation between the held-out predictions and the targets.
    n_rows : int
        The number of held-out rows.
    trials : list of Trial
        The evaluated alternatives. Each has a `direction` ("simpler", "richer" or "other"), a `description`,
        the changed `params`, an unfitted `estimator`, its held-out `loss`, and its `gain` over the model
        with the standard error `gain_error`.
    leaks : list of Leak
        Each `column` that leaks the target, with the `share` of the baseline's error that it alone removes.
    notes : list of str
        Caveats, and the error message of each trial that failed.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from bagboost import DecisionTreeRegressor, diagnose
    >>> X, y = make_friedman1(300, n_features=5, random_state=0)
    >>> diagnosis = diagnose(DecisionTreeRegressor(max_depth=1), X, y, quick=True)
    >>> diagnosis.metric, diagnosis.remedy.loss < diagnosis.held_out_loss < diagnosis.guessing_loss
    ('squared error', True)
    """

    metric: str
    held_out_loss: float
    training_loss: float
    guessing_loss: float
    signal: float
    n_rows: int
    trials: list[Trial]
    leaks: list[Leak]
    notes: list[str]
    _in_sample_loss: float  # `training_loss`, or for new rows that of a copy that was fitted on them

    @property
    def verdict(self) -> Verdict:
        """The conclusion: "underfit", "overfit", "balanced" or "no signal"."""
        if not self._has_signal:
            return "no signal"
        remedy = self.remedy
        if remedy is None:
            return "balanced"
        if remedy.direction == "other":
            return "underfit" if self._has_higher_bias_than(remedy) else "overfit"
        return "underfit" if remedy.direction == "richer" else "overfit"

    @property
    def remedy(self) -> Trial | None:
        """The trial that supports the verdict; None for "balanced" and "no signal"."""
        improvements = [trial for trial in self.trials if self._is_improvement(trial)]
        if not improvements or not self._has_signal:
            return None
        variant_trials = [trial for trial in improvements if trial.direction != "other"]
        if variant_trials:
            return max(variant_trials, key=lambda trial: trial.gain)
        reference = improvements[0]
        if self._has_higher_bias_than(reference) or self._has_memorized_noise(reference):
            return reference
        return None

    @property
    def meaning(self) -> str:
        """The verdict in a sentence."""
        if self.verdict == "balanced" and all(trial.direction == "other" for trial in self.trials):
            return "There is no sign on held-out rows that the model is too simple or has learned noise."
        return _VERDICT_DESCRIPTIONS[self.verdict]

    @property
    def evidence(self) -> str:
        """The held-out, training and baseline losses in a sentence."""
        text = f"Its {self.metric} is {format_value(self.held_out_loss)} on {self.n_rows:,} held-out rows"
        if not math.isnan(self.training_loss):
            text += f" and {format_value(self.training_loss)} on training rows"
        return f"{text}; guessing gives {format_value(self.guessing_loss)}."

    @property
    def warnings(self) -> list[str]:
        """A warning message for each of the `leaks`."""
        return [
            f"Column {leak.column!r} gives the target away: alone it removes {leak.share:.0%} of the "
            "error of guessing. Unless it is known before the outcome is, drop it and fit again."
            for leak in self.leaks
        ]

    @property
    def summary(self) -> str:
        """The verdict, evidence, advice, warnings and notes, one per line."""
        heading = f"Verdict: {self.verdict}. {self.meaning}"
        return "\n".join([heading, self.evidence, self.advice(), *self.warnings, *self.notes])

    def advice(self, spell: Callable[[Trial], str] | None = None) -> str:
        """Recommend a change, and state how much it reduced the held-out loss.

        Parameters
        ----------
        spell : callable, default=None
            Formats a trial's parameters as text. By default they are formatted as Python arguments.

        Returns
        -------
        advice : str
            One or two sentences.
        """
        if self.verdict == "no signal":
            return "Do not rely on this model. Check the target, and look for better columns or more rows."
        trial = self.remedy or next(filter(self._is_improvement, self.trials), None)
        if trial is None:
            return "No change of settings is called for."
        heading = "Remedy" if self.remedy else "Another method does better"
        format_trial = spell or _format_as_python
        margin = Z_95 * trial.gain_error
        percent = 100 * trial.gain / self.held_out_loss
        low = 100 * (trial.gain - margin) / self.held_out_loss
        high = min(100 * (trial.gain + margin) / self.held_out_loss, 100)
        return (
            f"{heading}: {trial.description} ({format_trial(trial)}). That cut the held-out {self.metric} by "
            f"{percent:.0f}% (95% interval {low:.0f}% to {high:.0f}%)."
        )

    @property
    def _best_loss(self) -> float:
        return min([self.held_out_loss, *(trial.loss for trial in self.trials)])

    @property
    def _has_signal(self) -> bool:
        # With a rare class, even a good model may not beat the error rate of a constant.
        beats_baseline = self._best_loss < self.guessing_loss or self.metric == ACCURACY.label
        best_signal = max([self.signal, *(trial.signal for trial in self.trials)])
        return beats_baseline and best_signal > _MIN_SIGNAL_Z_SCORE

    def _compute_relative_gain(self, trial: Trial) -> float:
        """Return the gain divided by the geometric mean of the held-out loss and the reducible loss.

        Relative to the first alone, every gain is small on noisy data; relative to the second, on easy data.
        """
        reducible_loss = max(self.guessing_loss - self._best_loss, 0)
        scale = math.sqrt(self.held_out_loss * reducible_loss)
        return trial.gain / scale if scale else math.inf

    def _is_improvement(self, trial: Trial) -> bool:
        is_significant = trial.gain > Z_95 * trial.gain_error
        return is_significant and self._compute_relative_gain(trial) > _MIN_RELATIVE_GAIN

    def _has_higher_bias_than(self, trial: Trial) -> bool:
        """Return whether even the model's training loss exceeds the trial's held-out loss."""
        return self._in_sample_loss > trial.loss

    def _has_memorized_noise(self, reference: Trial) -> bool:
        """Return whether the model overfits although only the reference model improves on it.

        A low training loss does not show this if a simpler variant was tried without success, unless the
        model also barely beats the baseline.
        """
        has_low_training_loss = self._in_sample_loss < reference.loss / 2
        has_simpler_trial = any(trial.direction == "simpler" for trial in self.trials)
        is_near_baseline = self.guessing_loss - self.held_out_loss < (self.guessing_loss - reference.loss) / 4
        return has_low_training_loss and (is_near_baseline or not has_simpler_trial)

    def _build_columns(self) -> Columns:
        return {
            "tried": ["the model", *(trial.description for trial in self.trials)],
            "held_out_loss": [self.held_out_loss, *(trial.loss for trial in self.trials)],
            "gain": [0.0, *(trial.gain for trial in self.trials)],
            "gain_error": [0.0, *(trial.gain_error for trial in self.trials)],
            "settings": ["", *map(_format_as_python, self.trials)],
        }

    def _draw(self, ax: "Axes") -> None:
        names = ["guessing", "the model", *(trial.description for trial in self.trials)]
        losses = [self.guessing_loss, self.held_out_loss, *(trial.loss for trial in self.trials)]
        draw_bars(ax, names, losses, f"held-out {self.metric}")


def _format_as_python(trial: Trial) -> str:
    arguments = ", ".join(f"{name}={value!r}" for name, value in trial.params.items())
    return f"{type(trial.estimator).__name__}({arguments})" if trial.direction == "other" else arguments


def diagnose(
    model: EstimatorLike,
    X: TableLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    time: ArrayLike | None = None,
    unseen_rows: bool = False,
    quick: bool = False,
) -> Diagnosis:
    """Determine whether a model underfits or overfits its training table, and which change helps.

    The model is compared, on the same held-out rows, with copies of lower and higher capacity and with a
    reference model, gradient boosting with early stopping. The copies change conventionally named parameters
    of trees, boosting, nearest neighbors, penalties and kernels, also inside a pipeline or a wrapper. A gain
    counts if it exceeds 1.96 standard errors and a tenth of the geometric mean of the held-out loss and the
    loss that the best trial removes from a constant baseline. Each column is also tested for target leakage.

    Parameters
    ----------
    model : estimator
        A scikit-learn-compatible classifier or regressor of one target, fitted or not. It is not modified.
    X : table-like of shape (n_rows, n_columns)
        The model's training table, or rows that are new to it.
    y : array-like of shape (n_rows,)
        Class labels or target values.
    sample_weight : array-like of shape (n_rows,), default=None
        Row weights, as passed to `fit`. Rows of weight 0 are ignored.
    groups : array-like of shape (n_rows,), default=None
        Group labels, as passed to `fit`. The rows of a group are held out together.
    time : array-like of shape (n_rows,), default=None
        Timestamps, as passed to `fit`. Held-out rows are newer than the rows that predict them.
    unseen_rows : bool, default=False
        Whether the rows are new to the model, which must then be fitted. Training rows give a more
        reliable verdict.
    quick : bool, default=False
        Fit the reference model on at most about a million cells, and evaluate one parameter change only if
        the reference model is better. Use three folds instead of five if several copies are needed.

    Returns
    -------
    diagnosis : Diagnosis
        The verdict, the remedy and the evidence.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from bagboost import DecisionTreeRegressor, diagnose
    >>> X, y = make_friedman1(500, n_features=5, noise=1, random_state=0)
    >>> diagnosis = diagnose(DecisionTreeRegressor(max_depth=1).fit(X, y), X, y)
    >>> diagnosis.verdict, diagnosis.remedy.direction
    ('underfit', 'richer')
    >>> improved_model = diagnosis.remedy.estimator.fit(X, y)
    """
    context = EvaluationContext.from_arguments(
        model, X, y, sample_weight=sample_weight, groups=groups, time=time, unseen_rows=unseen_rows
    )
    if quick:
        context.use_quick_folds()
    return compute_diagnosis(context, quick)


def compute_diagnosis(context: EvaluationContext, quick: bool) -> Diagnosis:
    """Compute the result of `diagnose`, reusing the context's fitted copies."""
    runner = TrialRunner(context, quick)
    diagnosis = Diagnosis(
        metric=context.metric.label,
        held_out_loss=runner.held_out_loss,
        training_loss=math.nan if context.is_unseen else runner.training_loss,
        guessing_loss=runner.baseline_loss,
        signal=runner.compute_signal(context.predictions),
        n_rows=len(context.evaluated_rows),
        trials=[],
        leaks=find_leaks(compute_univariate_scores(context)),
        notes=[],
        _in_sample_loss=runner.training_loss,
    )
    if context.is_unseen:
        diagnosis.notes.append(
            "These rows were taken to be new to the model. Changes could be tried only on them, so its "
            "training table would give a sharper verdict."
        )
    if (time_drift := getattr(context.model, "time_drift_", None)) is not None:
        diagnosis.notes.append(f"{time_drift} To forecast, fit with time= (--time in the command).")
    _record_trial(diagnosis, "gradient boosting", runner.evaluate_reference_model)
    variants = _list_promising_variants(context.model, runner)
    if quick and diagnosis.trials:
        direction = _select_quick_direction(diagnosis, runner)
        variants = [variant for variant in variants if variant.direction == direction][:1]
    for variant in variants:
        _record_trial(diagnosis, variant.description, partial(runner.evaluate_variant, variant))
    return diagnosis


def _record_trial(diagnosis: Diagnosis, description: str, run_trial: Callable[[], Trial]) -> None:
    """Append the trial to `diagnosis.trials`, or its error message to `diagnosis.notes`."""
    try:
        diagnosis.trials.append(run_trial())
    except Exception as error:  # each library rejects parameters with its own exception types
        first_line = str(error).partition("\n")[0]
        diagnosis.notes.append(f"Could not try {description}: {first_line}")


def _list_promising_variants(model: EstimatorLike, runner: TrialRunner) -> list[ParameterVariant]:
    """Omit simpler variants without a generalization gap, and richer ones without a training loss."""
    variants = list_parameter_variants(model)
    loss_ratio = runner.training_loss / runner.held_out_loss if runner.held_out_loss else 1.0
    if loss_ratio > 1 - _NEGLIGIBLE_LOSS_RATIO:
        return [variant for variant in variants if variant.direction != "simpler"]
    if loss_ratio < _NEGLIGIBLE_LOSS_RATIO:
        return [variant for variant in variants if variant.direction != "richer"]
    return variants


def _select_quick_direction(diagnosis: Diagnosis, runner: TrialRunner) -> Direction | None:
    """Return the direction of the one variant to evaluate after the reference model, if any."""
    reference = diagnosis.trials[0]
    if not (diagnosis._has_signal and diagnosis._is_improvement(reference)):
        return None
    if not diagnosis._has_higher_bias_than(reference):
        return "simpler"
    # On a large table a richer variant can cost as much as many fits, and the reference is already a remedy.
    return "richer" if runner.is_small_dataset else None
