"""Linear models, nearest neighbors and multilayer perceptrons: the default ensembles' non-tree estimators."""
