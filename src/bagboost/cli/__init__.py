"""The `bagboost` command: arguments, progress and messages."""
