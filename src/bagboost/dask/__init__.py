"""Fitting and predicting on a Dask cluster."""

from bagboost.optional_dependencies import require_extra

with require_extra("dask"):
    from bagboost.dask.fitting import fit
    from bagboost.dask.prediction import predict, predict_proba

__all__ = ["fit", "predict", "predict_proba"]
