"""Ensembles of PyTorch networks, and averages of their weights."""

from bagboost.optional_dependencies import require_extra

with require_extra("neural"):
    from bagboost.neural.alignment import align
    from bagboost.neural.averaging import Soup, WeightAverage, greedy_soup, uniform_soup
    from bagboost.neural.batch_norm import refresh_batch_norm
    from bagboost.neural.curves import Barrier, Curve, loss_barrier
    from bagboost.neural.ensemble import Ensemble, Uncertainty
    from bagboost.neural.outputs import mean_loss
    from bagboost.neural.schedules import GeometricSchedule, SnapshotSchedule
    from bagboost.neural.trainer import Trainer

__all__ = [
    "Barrier",
    "Curve",
    "Ensemble",
    "GeometricSchedule",
    "SnapshotSchedule",
    "Soup",
    "Trainer",
    "Uncertainty",
    "WeightAverage",
    "align",
    "greedy_soup",
    "loss_barrier",
    "mean_loss",
    "refresh_batch_norm",
    "uniform_soup",
]
