"""Decision thresholds, prediction intervals and prediction sets."""
