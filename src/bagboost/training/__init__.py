"""The training algorithms of tree ensembles."""
