"""The base class and task mixins of all estimators."""
