"""The trainers of the ensembles of different base estimators."""
