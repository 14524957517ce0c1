"""The fitted models of the ensembles that have one base learner."""
