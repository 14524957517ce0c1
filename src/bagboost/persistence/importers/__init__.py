"""Import of other libraries' tree models.

A parser per library returns a `ParsedModel`. `from_model` builds an estimator from it, and verifies that
estimator against the predictions of the original.
"""
