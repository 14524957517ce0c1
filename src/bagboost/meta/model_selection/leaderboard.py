"""A comparison of base estimators and their ensemble on the same held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from bagboost.data.dataset import Metadata
from bagboost.meta.model_selection.jackknife import BlockJackknife, compute_confidence_interval
from bagboost.metrics import Metric


class LeaderboardEntry(NamedTuple):
    """The held-out loss and the cost of one estimator.

    Attributes
    ----------
    name : str
        The estimator's name.
    loss : float
        The metric, as a loss.
    low, high : float
        Bounds of a 95% confidence interval for `loss`.
    weight : float
        Mean weight in the ensemble's prediction; NaN if the ensemble has no weights.
    fit_seconds : float
        Total time of all its fits; NaN in a loaded model.
    predict_seconds : float
        Time to predict 1,000 rows; NaN in a loaded model.
    """

    name: str
    loss: float
    low: float
    high: float
    weight: float = np.nan
    fit_seconds: float = np.nan
    predict_seconds: float = np.nan


@dataclass(frozen=True, repr=False)
class Leaderboard:
    """Estimators ranked by held-out loss. Print it, index it by name, or pass `members` to a data frame.

    Attributes
    ----------
    metric : str
        The label of the loss.
    n_rows : int
        Number of held-out rows.
    members : list of LeaderboardEntry
        The base estimators, best first.
    ensemble : LeaderboardEntry or None
        The ensemble, if there is one.
    gain : tuple of (float, float, float)
        The runner-up's loss minus the leader's, and the bounds of its 95% confidence interval. The leader is
        the ensemble or, without one, the best base estimator.
    """

    metric: str
    n_rows: int
    members: list[LeaderboardEntry]
    ensemble: LeaderboardEntry | None
    gain: tuple[float, float, float]

    def __getitem__(self, name: str) -> LeaderboardEntry:
        return {entry.name: entry for entry in self.members}[name]

    def drop_timings(self) -> Self:
        """Return a copy in which all times are NaN."""
        members = [_drop_entry_timings(entry) for entry in self.members]
        ensemble = None if self.ensemble is None else _drop_entry_timings(self.ensemble)
        return replace(self, members=members, ensemble=ensemble)

    @property
    def is_better(self) -> bool:
        """Whether the confidence interval of `gain` is above 0."""
        _, low, _ = self.gain
        return bool(low > 0)

    @property
    def verdict(self) -> str:
        """A sentence that compares the leader with the runner-up."""
        if not self.n_rows:
            return "There are too few rows to hold any out."
        if self.ensemble is not None:
            leader = "The ensemble"
            runner_up = f"its best member, {self.members[0].name!r}"
        elif len(self.members) >= 2:
            leader = repr(self.members[0].name)
            runner_up = f"the runner-up, {self.members[1].name!r}"
        else:
            return ""
        gain, low, high = self.gain
        difference = f"{self.metric} is lower by {gain:.3g} (95% interval {low:.3g} to {high:.3g})"
        if self.is_better:
            return f"{leader} beats {runner_up}: its {difference}."
        if gain > 0:
            return f"{leader} is no better than {runner_up}, beyond chance: its {difference}."
        return f"{leader} is no better than {runner_up}."

    def __repr__(self) -> str:
        header = ["", self.metric, "95% interval", "weight", "fit s", "ms per 1,000 rows"]
        entries = self.members if self.ensemble is None else [self.ensemble, *self.members]
        lines = _format_table([header, *map(_format_entry, entries)])
        return "\n".join([*lines, f"On {self.n_rows:,} held-out rows. {self.verdict}".rstrip()])


def _drop_entry_timings(entry: LeaderboardEntry) -> LeaderboardEntry:
    return entry._replace(fit_seconds=np.nan, predict_seconds=np.nan)


def _format_entry(entry: LeaderboardEntry) -> list[str]:
    return [
        entry.name,
        _format_number(entry.loss, ".4g"),
        "" if np.isnan(entry.low) else f"{entry.low:.4g} to {entry.high:.4g}",
        _format_number(entry.weight, ".3f"),
        _format_number(entry.fit_seconds, ".2f"),
        _format_number(1000 * entry.predict_seconds, ".1f"),
    ]


def _format_number(value: float, format_spec: str) -> str:
    return "" if np.isnan(value) else format(value, format_spec)


def _format_table(rows: list[list[str]]) -> list[str]:
    """Align the cells, omitting the columns that are empty below the header."""
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    name_width, *widths = (max(map(len, column)) for column in columns)
    return [
        "  ".join([name.ljust(name_width), *map(str.rjust, cells, widths)])
        for name, *cells in zip(*columns, strict=True)
    ]


class CandidatePredictions(NamedTuple):
    """The input for one `LeaderboardEntry`."""

    name: str
    predictions: np.ndarray  # [row, class or 1]
    weight: float = np.nan
    fit_seconds: float = np.nan
    predict_seconds: float = np.nan


class _ScoredCandidate(NamedTuple):
    entry: LeaderboardEntry
    replicates: np.ndarray  # of the jackknife


def build_leaderboard(
    candidates: Sequence[CandidatePredictions],
    ensemble: CandidatePredictions | None,
    metadata: Metadata,
    metric: Metric,
) -> Leaderboard:
    """Score `candidates` and their `ensemble` on the rows of `metadata`, with jackknife intervals."""
    n_rows = len(metadata.y)
    jackknife = BlockJackknife(metadata, metric)

    def score_candidate(candidate: CandidatePredictions) -> _ScoredCandidate:
        loss = metric.compute_loss(metadata.y, candidate.predictions, metadata.weights) if n_rows else np.nan
        replicates = jackknife.compute_replicates(candidate.predictions)
        entry = LeaderboardEntry(
            candidate.name,
            loss,
            *compute_confidence_interval(loss, replicates),
            weight=float(candidate.weight),
            fit_seconds=float(candidate.fit_seconds),
            predict_seconds=float(candidate.predict_seconds),
        )
        return _ScoredCandidate(entry, replicates)

    ranking = sorted(map(score_candidate, candidates), key=lambda scored: scored.entry.loss)
    entries = [scored.entry for scored in ranking]
    ensemble_entry = None
    if ensemble is not None:
        ranking.insert(0, score_candidate(ensemble))
        ensemble_entry = ranking[0].entry
    gain = _compute_gain(ranking[0], ranking[1]) if len(ranking) > 1 else (np.nan, np.nan, np.nan)
    return Leaderboard(metric.label, n_rows, entries, ensemble_entry, gain)


def _compute_gain(leader: _ScoredCandidate, runner_up: _ScoredCandidate) -> tuple[float, float, float]:
    gain = runner_up.entry.loss - leader.entry.loss
    return gain, *compute_confidence_interval(gain, runner_up.replicates - leader.replicates)
